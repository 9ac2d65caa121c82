"""Lets PyTorch's allocator grow its blocks, so that memory which it holds in pieces can be used."""

import sys

from launcher.inside.safe_train_inside.frameworks.torch.segments import NAME, variable
from launcher.inside.safe_train_inside.protocol import Offer
from launcher.model.ladder import Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies.in_job import InJob
from launcher.remedies.remedy import NoChange, Situation
from launcher.units import format_size


class ExpandableSegments(InJob):
    name = NAME
    in_place = False
    condition = "where PyTorch holds enough memory, but in pieces"
    words = "letting PyTorch join the pieces of memory that it holds"

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        env = {**situation.env, **settings.env(situation.ladder)}
        if f"{NAME}:True" in env.get(variable(env), "").replace(" ", ""):
            raise NoChange(f"{variable(env)} has it on already")
        return super().step(change, settings, situation)

    def offer(self, attempt: Attempt) -> Offer:
        # Only the releases that have the setting, from 2.1 on, give this figure.
        spare, requested = attempt.figures.unallocated, attempt.figures.requested
        if spare is None or not requested:
            raise NoChange("the error shows no memory that PyTorch holds unused")
        room = spare + (attempt.figures.free or 0)
        if room < requested or not spare:
            raise NoChange(f"{format_size(room)} was free or unused, and {format_size(requested)} was needed")
        if sys.platform == "win32":
            raise NoChange("PyTorch does not have it on Windows")
        if attempt.watched is False:
            raise NoChange("safe-train's code does not load inside this job")
        return Offer(remedy=NAME)
