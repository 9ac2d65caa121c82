"""Takes the pressure off between two updates, so that no hot tensor stays spilled if it need not."""

import enum
import threading
import time
from typing import Any, NamedTuple, Optional, Set

import torch

from .... import events
from ....observer.progress import progress
from ....protocol import JobConfig, Spilling
from ....rescue.loop import Rescue
from ..hooks import Hooks, Listener
from .allowed import PAGING, RECOMPUTE, Allowed
from .measures import Growth, Timing
from .remedies import Memory, Offload, Recompute
from .reports import Reports, amount
from .spill import Spill

_PATIENCE = 3  # steps that still spill with no remedy left, before that is accepted
_WEIGHTS_LEAVE = 1 / 4  # of the card, for the work of a step
_LEAK_LIMIT = 2  # times the card's size, of the host's memory


class State(enum.Enum):
    HEALTHY = "nothing has been spilled"
    ADJUSTING = "remedies and their allowance are being changed"
    TIMING = "steps are timed, to choose between offloading and recomputing"
    SETTLED = "nothing changes unless more is spilled"


class Trial(NamedTuple):
    """Of recomputing. It has what offloading did, to compare with and to go back to."""

    cost: float
    allowance: int


class Training(Listener):
    def __init__(self, job_config: JobConfig, hooks: Hooks) -> None:
        self.allowed, self._hooks = Allowed(job_config), hooks
        self.reports = Reports(self.allowed)
        self.spill = Spill(job_config, self.allowed, self.reports, self._wake)
        self._memory = Memory(self.spill, self.reports)
        self.offload = Offload(self._memory)
        self.recompute = Recompute(self._memory)
        self._rescue = Rescue(job_config, [self.offload, self.recompute])
        self._state, self._lock = State.HEALTHY, threading.Lock()
        self._stepped: Set[int] = set()  # the optimisers of this round; a GAN has two
        self._accepted = self._left = self._idle_steps = 0
        self._growth: Optional[Growth] = Growth(self.allowed.card)
        self._timing = Timing()
        self._trial: Optional[Trial] = None
        self._step_before: Optional[float] = None

    def start(self) -> None:
        self._rescue.start()
        if self._memory.is_hooked:
            self._wake()

    def _wake(self) -> None:
        if self._state is State.HEALTHY:
            self._state, self._hooks.every_step = State.ADJUSTING, True
            if progress.began and progress.steps > 2:
                self._step_before = (time.time() - progress.began) / (progress.steps - 1)

    def compiling(self) -> None:
        self.recompute.stop("the model is compiled, and the compiler chooses what it keeps")

    def optimiser_made(self, optimiser: Any) -> None:
        self._memory.optimisers.add(optimiser)
        self.spill.state.awaits_backward = not progress.steps and bool(self.allowed.spill_rung("training"))
        if self._memory.is_hooked:
            self._memory.hook()

    def stepped(self, optimiser: Any) -> None:
        self.spill.state.awaits_backward = False
        if not torch.cuda.is_initialized() or torch.cuda.is_current_stream_capturing():
            return
        self._memory.optimisers.add(optimiser)
        is_new_round = id(optimiser) in self._stepped or not self._stepped
        if is_new_round and self._lock.acquire(blocking=False):
            try:
                self._stepped.clear()
                with self._memory.saving.own_work():
                    self._after_step()
            finally:
                self._lock.release()
        self._stepped.add(id(optimiser))
        if self._memory.is_hooked:
            self._memory.hook()

    def _after_step(self) -> None:
        spilled = self.spill.measure()
        if self._state is State.HEALTHY and not spilled.size:
            self._stepped.clear()
            return
        self._wake()
        self._memory.activations.transfers.settle()
        if spilled.size > self._accepted:
            self._relieve(spilled.most - self._left if spilled.is_new else 0, spilled.size)
        elif self._state is State.ADJUSTING:
            self._adjust()
        elif self._state is State.TIMING:
            self._time()
        self.offload.report()
        self.recompute.report(self._trial is not None)
        self._look_for_leak()
        self._memory.activations.step_ended()

    def _relieve(self, overflow: int, size: int) -> None:
        memory, spill = self._memory, self.spill
        self._state, memory.overflow = State.ADJUSTING, overflow
        if self._idle_steps >= _PATIENCE:
            self._accept(size, overflow > 0)
            return
        memory.placement.unplug()
        torch.cuda.empty_cache()
        is_helped = overflow > 0 and spill.is_short and self._rescue.take_next() is not None
        self._idle_steps = 0 if is_helped else self._idle_steps + 1
        with spill.optional():
            memory.placement.tidy(memory.optimisers, int(spill.card * _WEIGHTS_LEAVE) * spill.is_short)
        self._left = spill.size

    def _accept(self, size: int, is_hot: bool) -> None:
        """Its blocks stay in PyTorch's cache from now on, since making them anew is slow."""
        self._accepted, self._idle_steps = size + size // 4, 0
        if is_hot:
            self._memory.placement.unplug()
        if is_hot and PAGING not in self.allowed.rungs:
            self.spill.is_closed = True
            torch.cuda.empty_cache()
        if self.spill.is_short and (is_hot or size > self.spill.card // 16):
            if PAGING in self.allowed.rungs:
                self.reports.applied(PAGING, f"About {amount(size)} stayed in the computer's main memory.")
            events.send(Spilling(size=size, step=progress.steps, step_before=self._step_before))

    def _adjust(self) -> None:
        self._idle_steps, self._left = 0, self.spill.size
        if not (self.spill.is_short or self._memory.is_hooked):
            self._state, self._hooks.every_step = State.HEALTHY, False
        elif not self._memory.grow():
            is_choice = RECOMPUTE in self.allowed.rungs and self._memory.activations.offloaded
            is_first = is_choice and self.recompute.can_start() and self.spill.is_safety_net()
            self._state = State.TIMING if is_first or self._trial else State.SETTLED
            self._timing = Timing()

    def _time(self) -> None:
        activations = self._memory.activations
        cost = self._timing.add(time.monotonic(), activations.saved)
        if cost is None:
            return
        self._state = State.ADJUSTING
        if not self._trial:
            self._trial = Trial(cost, activations.allowance)
            torch.cuda.empty_cache()
            self.recompute.take(True)
            return
        if not self.recompute.is_on or cost >= self._trial.cost:
            self.recompute.stop("it was slower than moving the activations to main memory")
            activations.allowance, self._state = self._trial.allowance, State.SETTLED
            torch.cuda.empty_cache()
        self._trial = None

    def _look_for_leak(self) -> None:
        activations = self._memory.activations
        held = torch.cuda.memory_allocated() - self.spill.plugged + activations.transfers.on_host
        lost = self._growth and self._growth.leak(held)
        if lost:
            self._growth = None
            self.spill.cap_host(_LEAK_LIMIT * self.spill.card)
            events.warn(
                f"The job holds about {amount(lost)} more after each step, which is a leak. Look for tensors "
                "that are kept from step to step, such as `total += loss` without `.item()`."
            )
