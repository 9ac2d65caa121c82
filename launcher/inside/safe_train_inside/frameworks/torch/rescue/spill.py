"""Decides which refused allocations are served from the host's memory, and keeps count of them."""

import contextlib
import gc
import os
import sys
import threading
from typing import Any, Iterator, List, NamedTuple, Optional, Set

import torch

from .... import events, host_memory
from ....observer.progress import progress
from ....protocol import JobConfig
from ....rescue import handlers
from .allowed import Allowed
from .native import CARD, PARKED, SPILLED, Native, Question, card_obstacle
from .reports import Reports

SEGMENT = 20 << 20  # what PyTorch takes at once for a tensor of a few MiB
_MOST_HEADROOM, _HEADROOM_SHARE = 512 << 20, 1 / 32
# A thread in these waits for another, whose error it would raise.
_WAITING = ("torch.autograd", "torch.nn.parallel")


class Spilled(NamedTuple):
    size: int  # now
    most: int  # since the last step
    is_new: bool  # the training itself has spilled since then


class Spill:
    def __init__(self, job_config: JobConfig, allowed: Allowed, reports: Reports, on_spill: Any) -> None:
        self._job_config, self._allowed, self._reports, self._on_spill = (
            job_config,
            allowed,
            reports,
            on_spill,
        )
        self.native = Native(torch, self._answer)
        self.state = self.native.state
        self.is_short = False  # the job has needed more than the card has
        self.limit_reached = self.refused_workspace = False
        self.is_closed = False  # to the training, which would spill on every step and may not
        self.optional_in: Set[int] = set()  # threads
        self._driver_spills = False
        self._obstacle: Optional[str] = None
        self._served = self._served_evaluating = 0
        self.offloaded = 0  # bytes of the host that activations have taken
        self.plugged = 0  # bytes of the spill that are ours, and not the job's
        self._host_room = _host_room()
        self.state.limit = min(allowed.spill_limit, self._host_room) if allowed.spill_rung(None) else 0

    @property
    def size(self) -> int:
        """What is spilled now. It includes blocks that PyTorch keeps for its next request."""
        return int(self.state.held[SPILLED])

    @property
    def card(self) -> int:
        """The bytes that the job may use of it."""
        return int(self._allowed.card * (self.state.share or 1))

    def card_room(self) -> int:
        """What PyTorch could still take of it."""
        free = torch.cuda.mem_get_info()[0] - self.state.headroom
        return int(max(0, min(free, self.card - self.state.held[CARD]) if self.state.share else free))

    def obstacle(self) -> str:
        """Why this job cannot spill, if so. CUDA must have been started."""
        if not self.native.obstacle and getattr(torch.cuda, "get_allocator_backend", str)() not in (
            "native",
            "",
        ):
            return "the job has chosen another allocator than PyTorch's own"
        return self.native.obstacle or card_obstacle()

    def is_safety_net(self) -> bool:
        """Whether a step that is too large would go on."""
        return self._driver_spills or bool(self._allowed.spill_rung("training") and not self.obstacle())

    @contextlib.contextmanager
    def optional(self) -> Iterator[None]:
        """For work of ours that the job can do without. If memory runs out in it, the job never knows."""
        self.optional_in.add(threading.get_ident())
        try:
            with contextlib.suppress(torch.cuda.OutOfMemoryError):
                yield
        finally:
            self.optional_in.discard(threading.get_ident())

    def take_share(self, share: float) -> bool:
        """Keeps the job to a share of the card, if it can."""
        if self.is_safety_net() and 0 < share <= 1:
            self.state.share = share
        return bool(self.state.share)

    def measure(self) -> Spilled:
        """At the end of a step."""
        if self._obstacle is None:
            self._obstacle = self.obstacle()
        if self._obstacle:
            return self._measure_driver()
        state = self.state
        spilled = Spilled(self.size, state.most, state.served - self._served_evaluating > self._served)
        self._served, state.most = state.served - self._served_evaluating, self.size
        return spilled

    def _measure_driver(self) -> Spilled:
        """Under Windows and WSL the driver spills by itself. PyTorch then holds more than the card has."""
        (free, total), rung = torch.cuda.mem_get_info(), self._allowed.spill_rung("training")
        size = max(torch.cuda.memory_reserved() - total, int(total * _HEADROOM_SHARE) * (not free))
        if size <= 0 or not rung or not torch.version.cuda:
            return Spilled(0, 0, False)
        self._driver_spills = True
        self._run_short(rung, size, [])
        return Spilled(size, size, True)

    def _run_short(self, rung: str, size: int, frames: List[Any]) -> None:
        self.is_short = True
        self.state.headroom = min(_MOST_HEADROOM, int(self._allowed.card * _HEADROOM_SHARE))
        self._reports.spilled(rung, size, next(filter(None, map(handlers.own_line, frames)), ""))

    def host_room(self) -> int:
        """Spilled memory is counted by the system only once it is touched, so our own count holds too."""
        taken = self.size + self.state.held[PARKED] + self.offloaded
        return int(max(0, min(self._host_room - taken, host_memory.spare())))

    def cap_host(self, most: int) -> None:
        self._host_room = min(self._host_room, most)

    def has_room_for(self, size: int) -> bool:
        held = self.size + self.state.held[PARKED]
        self.state.limit = min(held + self.host_room(), self._allowed.spill_limit + self.plugged)
        return bool(held + size <= self.state.limit)

    def _answer(self, question: Question) -> bool:
        """The allocator's lock is held, so nothing in here may make or free a tensor."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            with events.tolerated("safe-train could not move an allocation to main memory"):
                return self._may_spill(question)
            return False
        finally:
            if collecting:
                gc.enable()

    def _may_spill(self, question: Question) -> bool:
        frames, rung = _frames_behind(question.thread), self._allowed.spill_rung(progress.phase)
        if not rung or card_obstacle():
            return False
        if question.is_workspace and not (self.is_short or self._allowed.from_start):
            self.refused_workspace = True
            return False
        found = (handlers.find_handler(frame, torch.cuda.OutOfMemoryError) for frame in frames)
        if handlers.must_get_error(self._job_config, next(filter(None, found), None)):
            return False
        # In its first pass a job leaves room for the backward pass's libraries, and may yet prove to fit.
        may_fit = not self.is_short and question.bytes + self.size <= question.free
        if may_fit and not self.size and not any(map(_is_in_model, frames)):
            return False
        is_closed = self.is_closed and progress.phase != "evaluation"
        self.limit_reached = is_closed or not self.has_room_for(question.bytes)
        if self.limit_reached:
            return False
        if not may_fit:
            self._run_short(rung, question.bytes, frames)
        self._served_evaluating += question.bytes * (progress.phase == "evaluation")
        self._on_spill()
        return True


def _host_room() -> int:
    """The ranks of one machine share its memory."""
    return max(0, host_memory.spare()) // int(os.environ.get("LOCAL_WORLD_SIZE") or 1)


def _frames_behind(thread: int) -> List[Any]:
    """The innermost frame of the thread that asks, and of those that wait for it."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]  # that would be a cycle, which keeps the job's frames and tensors alive
    own = [frames.pop(thread)] if thread in frames else []
    if thread == threading.main_thread().ident:
        return own
    return own + [frame for frame in frames.values() if _is_waiting(frame)]


def _is_waiting(frame: Any) -> bool:
    modules = (name for name in _modules(frame) if name != "threading" and "safe_train_inside" not in name)
    return next(modules, "").startswith(_WAITING)


def _is_in_model(frame: Any) -> bool:
    return any(name.startswith(("torch.nn.modules", "torch.autograd")) for name in _modules(frame))


def _modules(frame: Optional[Any]) -> Iterator[str]:
    while frame:
        yield str(frame.f_globals.get("__name__"))
        frame = frame.f_back
