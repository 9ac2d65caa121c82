"""The text that each of a knob's places gets for a value."""

import math
import re

from launcher.model.job import Binding, Knob
from launcher.model.ladder import BATCH_SIZE, EVALUATION_BATCH, INPUT_SCALE, LOADER_WORKERS, Value
from launcher.units import parse_number

_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
# Up to here a number is a factor if it stands alone, and a channel count inside a shape.
_LARGEST_FACTOR = 4


def rewrites(knob: Knob, value: Value, fallbacks: int = 0) -> list[tuple[Binding, str]]:
    """The places that `value` changes, each with its new text."""
    bindings = knob.bindings + sum(knob.fallbacks[:fallbacks], ())
    texts = [(binding, _text(knob, binding, value)) for binding in bindings]
    return [(binding, text) for binding, text in texts if text != binding.original]


def round_down(amount: float, least: float, multiple_of: int) -> int:
    # The margin keeps 0.29 * 100 from landing on 28.
    steps = max(math.floor(amount / multiple_of + 1e-9), math.ceil(least / multiple_of))
    return steps * multiple_of


def numbers_in(text: str) -> list[float]:
    return [float(found) for found in _NUMBER.findall(text)]


def _text(knob: Knob, binding: Binding, value: Value) -> str:
    if knob.name == INPUT_SCALE:
        least = binding.min or knob.min
        return _scaled(
            binding.original or "1.0", float(value), least, binding.multiple_of or knob.multiple_of
        )
    original = parse_number(binding.original or "")
    # An evaluation batch that is already smaller must not be raised.
    lowers = knob.name in (BATCH_SIZE, EVALUATION_BATCH, LOADER_WORKERS)
    if lowers and original is not None and 1 <= original <= float(value):
        return binding.original or ""
    return (binding.original or "") if original == value else str(value)


def _scaled(text: str, factor: float, least: float | None, multiple_of: int | None) -> str:
    sizes = any(number > _LARGEST_FACTOR for number in numbers_in(text))

    def scale(match: re.Match[str]) -> str:
        number = float(match[0])
        if factor == 1 or number <= (_LARGEST_FACTOR if sizes else 0):
            return match[0]
        if not sizes:
            return repr(round(min(number, max(number * factor, least or 0)), 6))
        size = min(number, round_down(number * factor, least or 1, multiple_of or 1))
        return str(int(size)) if match[0].isdigit() else repr(float(size))

    return _NUMBER.sub(scale, text)
