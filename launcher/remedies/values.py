"""Reads a remedy's value in a rung, and works out what it asks for."""

from launcher.model.ladder import Change, Value
from launcher.remedies.remedy import NoChange
from launcher.units import parse_number, parse_percent

SMALLEST_SHARE = 0.05


def percent(name: str, text: str) -> Change | None:
    amount = parse_percent(text)
    if amount is not None and amount <= 0:
        raise ValueError(f"`{name}: {text}` leaves nothing. Write a percentage above 0, such as 50%.")
    return None if amount is None else Change("percent", amount)


def count(name: str, text: str, also: str) -> Change:
    value = parse_number(text)
    if value is None or value < 1 or value != int(value):
        raise ValueError(f"`{name}` is a whole number from 1 up{also}, not `{text}`.")
    return Change("set", int(value))


def share(name: str, text: str, whole: str) -> Change:
    amount = parse_percent(text)
    part = parse_number(text) if amount is None else amount / 100
    if part is None or not 0 < part <= 1:
        fix = "Write it like 0.5 or 50%."
        if amount is None and part is not None and 1 < part <= 100:
            fix = f"For {part:g}% write {part / 100:g} or {part:g}%."
        raise ValueError(f"`{name}` is a share of {whole}, above 0 and at most 1, not `{text}`. {fix}")
    return Change("set", float(part))


def wanted(change: Change, start: Value | None, current: Value | None) -> Value:
    if change.how == "set":
        return change.value
    base = start if change.how == "percent" else current
    if base is None or isinstance(base, str):
        raise NoChange(f"`{change}` needs a number to start from")
    return base * {"percent": float(change.value) / 100, "halve": 0.5, "double": 2}[change.how]
