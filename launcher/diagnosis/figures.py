"""The numbers that a memory failure states about itself."""

import math
import re

from launcher.model.failure import Figures

_MIB = 1 << 20
_SIZE = r"(\d[\d,]{0,25}(?:\.\d{1,9})?) ?([KMGTP]?)(?:i?B|bytes)?"
_REQUESTED = (
    r"\(rounded to SIZE",
    r"request for \S+ \(SIZE",
    r"(?:[Tt]ried to|trying to|Attempting to|Cannot|Unable to) allocate SIZE",
    r"(?:memory allocating|buffer of size|Requested memory:) SIZE",
)
_IN_USE = (
    "SIZE already allocated",
    "SIZE is allocated by PyTorch",
    "(?:MPS allocated|allocated so far): SIZE",
)
_TOTAL = ("SIZE total capacity", "total capaci?ty of SIZE")
_LIMIT = ("SIZE allowed", "(?:max allowed|limit set to): SIZE", *_TOTAL)
_OTHER_FRAMEWORK = r"(?i)torch|jax|cupy|paddle|onnx|xgboost|mxnet|(?:CUDA|HIP|XPU|backend) out of memory"
_KERAS_OP = (
    r"__inference_(?:(?:train|test|predict|distributed)_function|\w+_step_on_(?:iterator|data))"
    r"|\bcompile_loss/"
)
_BYTES_PER_ITEM = {"float": 4, "half": 2, "bfloat16": 2, "double": 8, "int32": 4, "int64": 8, "uint8": 1}
# A terminal or Rich may wrap PyTorch's message over this many more lines.
_WRAPPED_LINES = 5
# No training card is this small, so others must have held the rest.
_SMALLEST_CARD = 512 * _MIB


class MemoryReport:
    """Collects the figures of one memory failure, which TensorFlow spreads over many lines."""

    def __init__(self) -> None:
        self._message = ""
        self._wrapped = 0
        self._requested: int | None = None
        self._shape: tuple[int, ...] = ()
        self._stats: dict[str, int | None] = {}
        self._in_keras: bool | None = None

    def read_failure(self, text: str) -> None:
        """Takes a line that reports the failure. A later one's figures replace an earlier one's."""
        if tensor := re.search(r"tensor (?:with|of) shape ?\[([\d, ]{1,200})\](?: and type (\w+))?", text):
            self._shape = tuple(map(int, re.findall(r"\d+", tensor[1])))
            if tensor[2] in _BYTES_PER_ITEM:
                self._requested = math.prod(self._shape) * _BYTES_PER_ITEM[tensor[2]]
        elif requested := _size(text, *_REQUESTED):
            self._requested, self._shape = requested, ()
            self._message, self._wrapped = text, _WRAPPED_LINES
        if re.search(_OTHER_FRAMEWORK, text):
            self._in_keras = False
        self._read_op(text)

    def read_other(self, text: str) -> None:
        if self._wrapped:
            self._message += " " + text
            self._wrapped -= 1
        if stat := re.search(r"(?:^|Stats: )(Limit|InUse)(: .*)", text):
            self._stats[stat[1]] = _size(stat[2], ": SIZE")
        elif (drawn := re.search(r"\] ([*x_]{100})$", text)) and (in_use := self._stats.get("InUse")):
            # In this map of the pool an x is padding, which the count includes.
            self._stats["InUse"] = in_use * drawn[1].count("*") // (100 - drawn[1].count("_") or 1)
        self._read_op(text)

    def _read_op(self, text: str) -> None:
        if re.search(_KERAS_OP, text):
            self._in_keras = True

    def figures(self, pool: int | None) -> Figures:
        in_use = _size(self._message, *_IN_USE)
        if in_use is None:
            in_use = self._stats.get("InUse")
        limit = _size(self._message, *_LIMIT) or self._stats.get("Limit")
        unallocated = _size(self._message, "SIZE is reserved by PyTorch but unallocated")
        free = _size(self._message, "SIZE is free")
        return Figures(self._requested, in_use, limit, pool, self._shape, self._in_keras, unallocated, free)

    def suggests_crowding(self, pool: int | None, full_at_start: bool | None) -> bool:
        """Whether others seem to have held most of the card. The arguments are what TensorFlow announced."""
        total = _size(self._message, *_TOTAL)
        free = _size(self._message, "SIZE (?:is )?free")
        own = self._held_by_pytorch()
        if total is None or free is None or own is None:
            small_pool = pool is not None and pool < _SMALLEST_CARD
            return small_pool if full_at_start is None else full_at_start
        requested = self._requested or 0
        card_is_full = free < 2 * requested + 512 * _MIB
        would_fit_alone = own + requested < total
        # The job's own context and libraries hide among the others, and can take over a gigabyte.
        overhead = min(2560 * _MIB, 0.85 * total)
        return card_is_full and would_fit_alone and total - free - own > max(total / 2, overhead)

    def _held_by_pytorch(self) -> int | None:
        allocated = _size(self._message, *_IN_USE)
        whole = _size(self._message, "this process has SIZE", "SIZE reserved in total")
        if allocated is None:
            return whole
        spare = _size(self._message, "SIZE cached", "SIZE is reserved by PyTorch") or 0
        return max(whole or 0, allocated + spare)


def pool_size(line: str) -> int | None:
    """The limit that TensorFlow announces when it creates a device."""
    return _size(line, "with SIZE memory")


def found_full(line: str) -> bool:
    """Whether TensorFlow 1's description of a card says that others hold nearly all of it."""
    free = _size(line, "[Mm]emory: SIZE$") or 0
    return free < max(_SMALLEST_CARD, (_size(line, "totalMemory: SIZE") or 0) / 4)


def _size(text: str, *patterns: str) -> int | None:
    """The size that stands at `SIZE` in the first pattern that the text holds."""
    for pattern in patterns if text else ():
        if found := re.search(pattern.replace("SIZE", _SIZE), text):
            number = found[1].replace(",", "")
            unit: int = 1024 ** " KMGTP".index(found[2] or " ")
            return int(float(number) * unit) if "." in number else int(number) * unit
    return None
