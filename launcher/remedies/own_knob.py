"""A knob that the user's ladder defines."""

from launcher.model.failure import Kind
from launcher.model.fidelity import EQUIVALENT
from launcher.model.job import Knob
from launcher.model.ladder import Change, Value
from launcher.model.settings import Settings
from launcher.remedies import values
from launcher.remedies.remedy import NoChange, Remedy, Situation
from launcher.settings.amounts import round_down
from launcher.units import parse_number


class OwnKnob(Remedy):
    def __init__(self, name: str) -> None:
        self.name = name
        if "worker" in name:
            # Other workers draw other random numbers.
            self.serves, self.neutral, self.fidelity = self.serves | {Kind.HOST_OOM}, True, EQUIVALENT

    def read(self, text: str) -> Change:
        number = parse_number(text)
        return values.percent(self.name, text) or Change("set", text if number is None else number)

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        knob = situation.knob(self.name)
        current = settings.knobs.get(self.name, knob.start)
        wanted = values.wanted(change, knob.start, current)
        if not isinstance(wanted, str):
            limited = _within_limits(wanted, knob, whole=change.how != "set" and isinstance(current, int))
            # A value that starts below its `min` must not be lifted to it by a rung that lowers it.
            wanted = current if isinstance(current, int | float) and wanted <= current < limited else limited
        if wanted == current:
            raise NoChange(f"{self.name} is {current} already")
        return {self.name: wanted}


def _within_limits(wanted: float, knob: Knob, whole: bool) -> float:
    if whole or knob.multiple_of:
        return round_down(wanted, int(whole) if knob.min is None else knob.min, knob.multiple_of or 1)
    return wanted if knob.min is None else max(wanted, knob.min)
