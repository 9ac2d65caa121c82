"""Keeps the last note true.

While a step runs, the last note is about that step, since the process may die in it. Between steps it says
`split` if any step was. A step that was declined says so in the summary either way.
"""

import contextlib
from typing import Any, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from .... import notes
from ....protocol import Declined, Note, Split

_Step = Tuple[int, str]


class Journal:
    def __init__(self) -> None:
        self._verdicts: Dict[_Step, Note] = {}
        self._running: List[_Step] = []
        self._last: Optional[Note] = None
        self._last_split: Optional[Note] = None
        self._said: Set[str] = set()

    @contextlib.contextmanager
    def running(self, model: Any, kind: str) -> Iterator[None]:
        """A step is traced once and run many times, so its note is repeated here."""
        step = (id(model), kind)
        self._running.append(step)
        self._write(self._verdicts.get(step))
        try:
            yield
        finally:
            self._running.remove(step)
        self._write(self._verdicts.get(self._running[-1]) if self._running else self._last_split)

    def split(self, model: Any, kind: str, batch: Optional[int], remarks: Sequence[str]) -> None:
        for remark in remarks:
            if self._say(remark):
                notes.send(Split(say=remark))
                self._last = None
        self._last_split = Split(batch=batch) if batch else Split()
        self._verdicts[id(model), kind] = self._last_split
        self._write(self._last_split)

    def declined(self, model: Any, kind: str, reason: str) -> None:
        sentence = f"Keras's {kind} step was not split: {reason}."
        self._say(sentence)
        self._verdicts[id(model), kind] = Declined(text=reason, say=sentence)
        self._write(self._verdicts[id(model), kind])

    def _say(self, sentence: str) -> bool:
        if sentence in self._said:
            return False
        self._said.add(sentence)
        notes.say(sentence)
        return True

    def _write(self, note: Optional[Note]) -> None:
        if note and note is not self._last:
            self._last = note
            notes.send(note)
