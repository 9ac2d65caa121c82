"""The jobs that the user means by a number, a range or a name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.store import Store
from launcher.errors import UserError, did_you_mean

_NUMBERS = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_LONGEST_NAME = 200
_MOST_OFFERED = 8
_SEE = "See `safe-train queue list`."


def checked_name(name: str) -> str:
    if _NUMBERS.fullmatch(name):
        raise UserError(f"--name: `{name}` would be taken for a job's number. Put a letter in it.")
    if not name.strip() or name.startswith("-") or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise UserError(f"--name: `{name[:_LONGEST_NAME]}` cannot be a name. Use a short word, like train.")
    return name


def unknown(number: int) -> UserError:
    return UserError(f"The queue has no job {number}. {_SEE}")


def is_one_number(word: str) -> bool:
    return bool((match := _NUMBERS.fullmatch(word)) and not match[2])


class Names:
    """The entries are read only for a range or a name."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def ids(self, word: str) -> list[int]:
        """A single number comes back as it is, since it may be that of an entry that cannot be read."""
        match = _NUMBERS.fullmatch(word)
        if not match:
            if word not in self.named:
                raise UserError(f"The queue has no job named `{word}`. {self._hint(word)}")
            return self.named[word]
        if not match[2]:
            return [int(word)]
        low, high = int(match[1]), int(match[2])
        if low > high:
            raise UserError(f"The range {word} runs backwards. Write it as {high}-{low}.")
        if found := [entry.id for entry in self._entries if low <= entry.id <= high]:
            return found
        raise UserError(f"The queue has no job from {low} to {high}. {_SEE}")

    def existing(self, words: Iterable[str]) -> list[int]:
        ids: set[int] = set()
        for word in words:
            if is_one_number(word) and not self._store.get(int(word)):
                raise unknown(int(word))
            ids.update(self.ids(word))
        return sorted(ids)

    @cached_property
    def named(self) -> dict[str, list[int]]:
        named = defaultdict(list)
        for entry in self._entries:
            if entry.name:
                named[entry.name].append(entry.id)
        return dict(named)

    @cached_property
    def _entries(self) -> list[Entry]:
        return self._store.entries()

    def _hint(self, word: str) -> str:
        hint = did_you_mean(word, self.named)
        return hint if hint.startswith("Did") or 0 < len(self.named) <= _MOST_OFFERED else _SEE
