"""Keeps the plan in step with what the attempts have shown."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from launcher.model.job import Plan
from launcher.model.run import Attempt
from launcher.run.setup import Setup

Facts = Mapping[str, Mapping[str, Any]]  # the fields of a `Seen`, by knob


class Replanner:
    def __init__(self, setup: Setup, warn: Callable[[str], None]) -> None:
        self._setup, self._warn = setup, warn
        self._plan = setup.plan
        self.facts: Facts = {}

    def revise(self, remembered: Facts, attempts: Sequence[Attempt]) -> Plan:
        setup = self._setup
        if not setup.ladder.hooks or not (remembered or attempts):
            return self._plan
        from launcher.discovery.revise import revise
        from launcher.discovery.seen import Seen, gather

        facts = {
            **remembered,
            **self.facts,
            **{name: each._asdict() for name, each in gather(attempts).items()},
        }
        if facts != self.facts:
            # A later release may have stored more.
            seen = {
                name: Seen(**{k: v for k, v in each.items() if k in Seen._fields})
                for name, each in facts.items()
            }
            self.facts, self._plan = facts, revise(setup.plan, setup.ladder, setup.job, seen, self._warn)
        return self._plan
