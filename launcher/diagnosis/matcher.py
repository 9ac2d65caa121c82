"""Finds signatures: first the few lines of a block that could match, then what each one matches."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count

from ahocorasick_rs import BytesAhoCorasick, Implementation

from launcher.diagnosis.catalogue import comparable
from launcher.diagnosis.lines import clean, split_rank
from launcher.model.failure import Signature

# The search for literals runs on a skeleton of the text: lower case, without digits and most punctuation.
# `m` goes too. It ends colour codes, which thus vanish at the speed of `bytes.translate`.
_LETTERS = bytes(range(ord("a"), ord("z") + 1))
_KEPT = (_LETTERS + _LETTERS.upper()).translate(None, b"mM") + b':"\n'
_DROPPED = bytes(range(256)).translate(None, _KEPT)
_LOWER = bytes.maketrans(_LETTERS.upper(), _LETTERS)
_ERASE_LINE = b"\x1b[K"  # grep and gcc send it after each colour
_SHORTEST_ANCHOR = 4


def _skeleton(raw: bytes) -> bytes:
    if b"\x1b" in raw and b"K" in raw:  # single bytes are found many times faster
        raw = raw.replace(_ERASE_LINE, b"")
    return raw.translate(_LOWER, _DROPPED)


class Matcher:
    def __init__(self, signatures: Sequence[Signature], landmarks: Iterable[str]) -> None:
        """Lines that hold one of `landmarks` are candidates too, though they match no signature."""
        self._signatures = signatures
        self._unanchored: list[int] = []
        users: dict[bytes, list[int]] = defaultdict(list, {_skeleton(m.encode()): [] for m in landmarks})
        for number, signature in enumerate(signatures):
            anchors = [max((_skeleton(p.encode()) for p in phrase), key=len) for phrase in signature.phrases]
            if min(map(len, anchors), default=0) < _SHORTEST_ANCHOR:
                self._unanchored.append(number)
                continue
            for anchor in anchors:
                users[anchor].append(number)
        self._users = list(users.values())
        self._anchors = BytesAhoCorasick(list(users), implementation=Implementation.DFA)

    def candidates(self, block: bytes) -> list[int]:
        """The numbers of the block's lines that deserve a closer look, ascending."""
        skeleton = _skeleton(block)
        numbers = set()
        number = position = 0
        for _, start, _ in self._anchors.find_matches_as_indexes(skeleton):
            number += skeleton.count(b"\n", position, start)
            position = start
            numbers.add(number)
        if self._unanchored:
            numbers.update(self._match_every_line(block))
        return sorted(numbers)

    def _match_every_line(self, block: bytes) -> Iterator[int]:
        """The slow way, for a user's regex or a text with too few letters to anchor on."""
        lines = [" ".join(line.split()) for line in clean(block).split("\n")]
        for signature in (self._signatures[number] for number in self._unanchored):
            if signature.regex is None:
                yield from (n for n, line in enumerate(lines) if _position(signature, line) is not None)
                continue
            search = re.compile(signature.regex).search
            yield from compress(count(), map(search, lines))
            if "^" in signature.regex:
                yield from compress(count(), (search(split_rank(line)[1].lstrip()) for line in lines))

    def match(self, line: str, rank: str = "", source: str = "") -> tuple[Signature, int] | None:
        """The first signature that a clean line matches, and where.

        A user's may include the rank label. `source` is the code that raised the line's exception.
        """
        labelled = f"{rank} {line}" if rank else line
        found = self._anchors.find_matches_as_indexes(_skeleton(labelled.encode()), overlapping=True)
        numbers = {number for anchor, _, _ in found for number in self._users[anchor]}
        for signature in (self._signatures[number] for number in sorted(numbers.union(self._unanchored))):
            if signature.raised_by and not any(call in source for call in signature.raised_by):
                continue
            position = _position(signature, line)
            if position is None and rank and signature.own:
                position = _position(signature, labelled)
            if position is not None:
                return signature, position
        return None


def _position(signature: Signature, line: str) -> int | None:
    position = None
    if signature.phrases:
        text = comparable(line)
        position = next((at for phrase in signature.phrases if (at := _find(phrase, text)) >= 0), None)
        if position is None or any(word in text for word in signature.unless):
            return None
    if signature.regex is not None:
        found = re.search(signature.regex, line)
        if not found:
            return None
        position = found.start() if position is None else position
    return position


def _find(phrase: tuple[str, ...], text: str) -> int:
    start = text.find(phrase[0])
    end = start + len(phrase[0])
    for piece in phrase[1:]:
        at = text.find(piece, end)
        if at < 0:
            return -1
        end = at + len(piece)
    return start
