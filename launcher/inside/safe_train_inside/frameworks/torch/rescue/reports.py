"""Tells the user and the launcher what the rescue does."""

import os
from typing import Dict, Set, Tuple

from .... import events
from ....observer.progress import progress
from ....protocol import Applied, Unavailable
from .allowed import OFFLOAD, Allowed

_WORK = {"setup": "Setting up the job", "training": "A training step", "evaluation": "The evaluation"}


class Reports:
    def __init__(self, allowed: Allowed) -> None:
        self._allowed = allowed
        self._applied: Dict[str, Applied] = {}
        self._announced: Set[Tuple[str, bool]] = set()

    def spilled(self, rung: str, size: int, place: str) -> None:
        """Once for the training, and once for its evaluations."""
        news = rung, progress.phase == "evaluation"
        if news not in self._announced:
            self._announced.add(news)
            work, where = (
                _WORK.get(progress.phase or "", "The job"),
                f" at {os.path.basename(place)}" * bool(place),
            )
            events.say(
                f"{work} needs more memory than the GPU has ({amount(size)} did not fit{where}). "
                "What does not fit now goes to the computer's main memory, which changes no result."
            )
            self.applied(rung, "What did not fit on the GPU was kept in the computer's main memory.")

    def unpinned(self) -> None:
        if ("pinning", False) not in self._announced:
            self._announced.add(("pinning", False))
            say = "The system would pin no more memory, so batches went to the GPU unpinned."
            events.say(f"{say} The job goes on.")
            self.applied(OFFLOAD, say)

    def cannot_spill(self, why: str) -> None:
        events.send(Unavailable(feature="Spilling into the computer's main memory", text=why))

    def applied(self, rung: str, say: str, fidelity: str = "exact") -> None:
        """`say` is a sentence for the summary, and replaces the one before."""
        if rung not in self._applied:
            in_place, value = rung not in self._allowed.from_start, self._allowed.rungs.get(rung, True)
            self._applied[rung] = Applied(
                remedy=rung, value=value, in_place=in_place, phase=progress.phase, step=progress.steps
            )
        event = self._applied[rung]
        if (say, fidelity) != (event.say, event.fidelity) and event.fidelity == "exact":
            event.say, event.fidelity = say, fidelity
            events.send(event)


def amount(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{max(1, round(size / 2**20))} MiB"
