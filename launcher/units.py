"""Numbers, sizes and durations, as people type and read them."""

import math
import re
from dataclasses import dataclass

MIB = 2**20
GIB = 2**30

_AMOUNT = r"(\d+\.?\d*|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}


def parse_number(text: str) -> int | float | None:
    """None unless the text is a finite decimal number. `08` is eight, and `1e-1` a tenth."""
    text = text.strip()
    if re.fullmatch(r"[+-]?\d{1,18}", text):
        return int(text)
    if re.fullmatch(rf"[+-]?{_AMOUNT}([eE][+-]?\d+)?", text) and math.isfinite(float(text)):
        return float(text)
    return None


def parse_percent(text: str) -> float | None:
    text = text.strip()
    return parse_number(text[:-1]) if text.endswith("%") else None


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `5 min` or `1h30m`."""
    cleaned = text.strip().lower()
    plain = parse_number(cleaned)
    if plain is not None and plain >= 0:
        return plain
    part = rf"{_AMOUNT}\s*([a-z]+)\s*"
    if len(cleaned) < 50 and re.fullmatch(f"({part})+", cleaned):
        parts = [
            (float(amount), _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s")))
            for amount, unit in re.findall(part, cleaned)
        ]
        if all(seconds for _, seconds in parts):
            return sum(amount * (seconds or 0) for amount, seconds in parts)
    raise ValueError(f"`{text}` is not a duration. Write it like 90s, 5m or 1h30m.")


@dataclass(frozen=True)
class Size:
    """An amount of GPU memory: bytes, or a share of the card."""

    bytes: int = 0
    share: float = 0

    def on(self, total: int) -> int:
        return max(self.bytes, int(self.share * total))

    def __str__(self) -> str:
        parts = [format_size(self.bytes)] if self.bytes else []
        return " and ".join([*parts, f"{self.share:.0%}"] if self.share or not parts else parts)


def parse_size(text: str) -> Size:
    """GB means GiB, as it does on the card's box."""
    percent = parse_percent(text)
    if percent is not None and 0 <= percent <= 100:
        return Size(share=percent / 100)
    if parse_number(text) == 0:
        return Size()
    match = re.fullmatch(rf"{_AMOUNT}\s*([kmgt])(i?b)?", text.strip().lower())
    if not match or len(text) > 50:
        raise ValueError(f"`{text}` is not a size. Write it with a unit, like 6GiB, 500MiB or 50%.")
    return Size(bytes=int(float(match[1]) * 1024 ** ("kmgt".index(match[2]) + 1)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_size(size: int) -> str:
    if 0 < size < MIB:
        return f"{max(size // 1024, 1)} KiB"
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (0 if hours else rest, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount)
