"""`offload` and `recompute`, which share one allowance for the activations on the card."""

import atexit
import sys
import weakref
from typing import Any, Optional

import torch

from ....features import is_there
from ....rescue.loop import Remedy
from .. import private
from .activations import Activations
from .allowed import OFFLOAD, RECOMPUTE
from .placement import Placement
from .reports import Reports, amount
from .saving import Saving
from .spill import Spill

_LEAST_ROOM = 1 / 20  # of the card; with less, an activation would only come back to be spilled
_NOTCH = 1 / 16  # of the card
_TAPE, _TAPE_OF_ROOM = 1 / 5, 1 / 4  # of the card, and of what the model leaves of it
_DIFFERED = "An activation came out differently when safe-train computed it again."


class Memory:
    """What both remedies work on."""

    def __init__(self, spill: Spill, reports: Reports) -> None:
        self.spill, self.reports, self.placement = spill, reports, Placement(spill)
        self.activations = Activations(spill)
        self.saving = Saving(self.activations)
        self.optimisers: "weakref.WeakSet[Any]" = weakref.WeakSet()
        self.overflow = 0  # bytes, in the latest step
        self.is_hooked = False
        self._fitted: Optional[int] = None  # the allowance before it last grew
        self._may_grow = True

    def may_hook(self) -> bool:
        is_full = self.overflow and self.spill.card_room() < self.spill.card * _LEAST_ROOM
        return not self.saving.obstacle() and (self.is_hooked or not is_full)

    def hook(self) -> None:
        self.is_hooked = True
        self.saving.hook_this_thread()

    def begin(self) -> None:
        """With a remedy that has just been turned on. Half of the room is a guess, from which it grows."""
        self.hook()
        self.activations.allowance = self.spill.card_room() // 2 if self.overflow else 0
        self._fitted, self._may_grow = None, True

    def shrink(self) -> bool:
        activations, fitted = self.activations, self._fitted
        allowance = min(activations.allowance, activations.needed)
        less = self.overflow if self._may_grow else min(self.overflow, int(self.spill.card * _NOTCH))
        activations.allowance = max(0, allowance - less) if fitted is None else fitted
        self._fitted, self._may_grow = None, fitted is None and self._may_grow
        return allowance > 0

    def grow(self) -> bool:
        """Until a step spills, and then one notch back, since free memory may be in pieces."""
        activations = self.activations
        self._fitted = None
        if (
            not self._may_grow
            or activations.needed <= activations.allowance
            or not self.spill.is_safety_net()
        ):
            return False
        self._fitted = activations.allowance
        activations.allowance += max(self.spill.card_room() // 2, int(self.spill.card * _NOTCH))
        return True


class Offload(Remedy):
    name = OFFLOAD

    def __init__(self, memory: Memory) -> None:
        self._memory, self._activations = memory, memory.activations
        self._parked = self._most = 0

    def take(self, value: Any) -> bool:
        memory = self._memory
        parked = memory.placement.park_state(memory.optimisers, memory.overflow) if memory.overflow else 0
        self._parked += parked
        if parked and parked >= memory.overflow:
            return True
        memory.overflow -= parked
        if self._activations.is_host_full or not memory.may_hook():
            return bool(parked)
        if self._activations.may_offload:
            return memory.shrink() or bool(parked)
        self._activations.may_offload = True
        memory.begin()
        return True

    def refusal(self) -> str:
        """Why a restart with it would not help."""
        tried = "the job did not fit even with its activations in main memory" * self._activations.may_offload
        return tried or self._memory.saving.obstacle()

    def report(self) -> None:
        self._most = max(self._most, self._activations.offloaded)
        parts = [(self._most, "each step's activations"), (self._parked, "the optimiser's state")]
        moved = " and ".join(f"{amount(size)} of {what}" for size, what in parts if size)
        if moved:
            self._memory.reports.applied(OFFLOAD, f"Up to {moved} waited in the computer's main memory.")


class Recompute(Remedy):
    name = RECOMPUTE

    def __init__(self, memory: Memory) -> None:
        self._memory, self._activations = memory, memory.activations
        self._recorder: Any = None
        self._step_hook: Any = None
        self._given_up = ""

    @property
    def is_on(self) -> bool:
        return self._recorder is not None

    def can_start(self) -> bool:
        return not (self.is_on or self.refusal()) and self._memory.may_hook()

    def take(self, value: Any) -> bool:
        if not self.can_start():
            return self.is_on and self._memory.shrink()
        from .recorder import Recorder

        memory = self._memory
        memory.begin()
        self._recorder = Recorder(self._activations, memory.saving, self._tape_size, self._check)
        self._activations.recorder = self._recorder.__enter__()
        register = sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook
        self._step_hook = register(torch.compiler.disable(self._check))
        atexit.register(self._check)
        return True

    def _tape_size(self) -> int:
        spill, unused = self._memory.spill, torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return int(min(spill.card * _TAPE, (spill.card_room() + unused) * _TAPE_OF_ROOM))

    def stop(self, why: str) -> None:
        self._given_up = why
        if self.is_on and self._recorder.is_own_thread():
            self._recorder.__exit__(None, None, None)
            self._step_hook.remove()
            self._recorder = self._activations.recorder = None

    def refusal(self) -> str:
        if self.is_on:
            return "the job did not fit even with its activations computed again"
        missing = f"PyTorch {torch.__version__} does not offer that" * (
            not all(map(is_there, private.RECORDING))
        )
        return self._given_up or missing or self._memory.saving.obstacle()

    def report(self, is_trial: bool) -> None:
        if self.is_on and self._recorder.dropped:
            if not (self._recorder.is_rehearsal or is_trial):
                self._memory.reports.applied(
                    RECOMPUTE, "Activations were computed again in the backward pass."
                )
            if not self._given_up:
                self._recorder.dropped, self._recorder.is_rehearsal = 0, False
        if self._given_up:
            self.stop(self._given_up)

    def _check(self, *_: Any) -> None:
        recorder = self._recorder
        if recorder is not None and recorder.is_own_thread() and recorder.has_differed():
            self._given_up = "the model's activations come out differently when they are computed again"
            if not recorder.is_rehearsal:
                self._memory.reports.applied(RECOMPUTE, _DIFFERED, "changed")  # should the job catch this
                raise ArithmeticError(_DIFFERED)
