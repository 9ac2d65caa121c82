"""Reads the job's events into its attempt while it runs, in bounded room."""

import json
import os
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from launcher.diagnosis.lines import excerpt
from launcher.inside.safe_train_inside.protocol import (
    NONE_LOST,
    Applied,
    Progress,
    Raised,
    Undone,
    Used,
    Wrote,
    read_event,
)
from launcher.model.run import Attempt
from launcher.record.secrets import scrub
from launcher.run.attempt.tracing import FileTracer
from launcher.run.checkpoints.search import is_checkpoint

_MOST_OF_A_TOPIC = 100
_LARGEST_FILE = 2**20
_OF_A_PROCESS = (
    "started",
    "ended",
    "died",
    "progress",
    "training",
    "cards",
    "used",
    "given",
    "spilling",
    "wrote",
)
_OF_A_REMEDY = ("offer", "applied", "declined")
_MOST_USED = 100
_LONGEST_MESSAGE = 6000
_RECOVERY = ("remedy", "value", "fidelity", "phase", "step", "rank", "time", "say")


class EventReader:
    def __init__(
        self, path: Path | None, attempt: Attempt, tracer: FileTracer, secrets: Sequence[str]
    ) -> None:
        self.work = 0  # rises while the job makes steps, tries one again or writes files
        self._path, self._attempt, self._tracer, self._secrets = path, attempt, tracer, secrets
        self._offset = 0
        self._full: Path | None = None
        self._none_lost = Path(f"{path}{NONE_LOST}") if path and attempt.watched is not None else None
        self._events: dict[Hashable, dict[str, Any]] = {}

    def __enter__(self) -> "EventReader":
        with suppress(OSError):
            if self._none_lost:
                self._none_lost.touch()
        return self

    def __exit__(self, *_: object) -> None:
        for path in filter(None, [self._path, self._full, self._none_lost]):
            with suppress(OSError):
                path.unlink()

    def read(self) -> bool:
        """Whether there was anything new."""
        if not self._path:
            return False
        news = False
        if self._full:  # only now, since a process may have had it open as it was moved
            news = self._read(self._full)
            with suppress(OSError):
                self._full.unlink()
            self._full, self._offset = None, 0
        news |= self._read(self._path)
        if self._none_lost and not os.path.exists(self._none_lost):
            news, self._none_lost = True, None
            self._take({"topic": "lost"})
        if self._offset > _LARGEST_FILE:
            with suppress(OSError):
                self._full = self._path.replace(self._path.with_suffix(".full"))
        if news:
            self._publish()
        return news

    def _read(self, path: Path) -> bool:
        before = self._offset
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                try:
                    self._take(json.loads(line))
                except (ValueError, TypeError, AttributeError, KeyError):
                    self._take({"topic": "lost"})
        return self._offset > before

    def _take(self, fields: dict[str, Any]) -> None:
        event, key = read_event(fields), _key(fields)
        before = self._events.get(key, {})
        if isinstance(event, Wrote):
            self.work += self._tracer.wrote(event)
            if not (event.path.endswith("*") or is_checkpoint(Path(event.path))):
                return
        elif isinstance(event, Used):
            self._tracer.used(event)
            for name in ("modules", "inputs"):
                fields[name] = dict([*{**before.get(name, {}), **fields[name]}.items()][:_MOST_USED])
            fields["variables"] = [*before.get("variables", ()), *event.variables][:_MOST_USED]
        elif isinstance(event, Undone):
            self.work += 1
            return
        elif isinstance(event, Progress):
            self.work += event.steps > before.get("steps", 0)
        elif isinstance(event, Raised) and before:
            fields["outlived"] = before.get("outlived") or event.step > before.get("step", 0)
        elif fields["topic"] == "started" and self._attempt.watched is False:
            self._attempt.watched = True
        elif fields["topic"] == "ended" and not any(
            (topic, event.process) in self._events for topic in ("started", "progress")
        ):
            return  # a loader's worker
        self._events.pop(key, None)
        self._events[key] = fields | self._shortened(fields)

    def _shortened(self, fields: dict[str, Any]) -> dict[str, str]:
        """Masked first, since what a cut leaves of a secret could not be recognised."""
        texts: dict[str, str] = {
            name: excerpt(fields[name], self._secrets) for name in ("say", "text") if name in fields
        }
        if len(fields.get("message", "")) > _LONGEST_MESSAGE:
            # TensorFlow puts a long account of the graph before the cause.
            message = scrub(fields["message"], self._secrets)
            texts["message"] = f"{message[:2000]}\n{message[2000:][-4000:]}"
        return texts

    def _publish(self) -> None:
        counts = Counter(fields["topic"] for fields in self._events.values())
        # The oldest go first, and a process that has trained goes last.
        for key, fields in sorted(self._events.items(), key=lambda item: self._has_trained(item[1])):
            if counts[fields["topic"]] > _MOST_OF_A_TOPIC:
                counts[fields["topic"]] -= 1
                self._events.pop(key, None)
                if fields["topic"] in ("ended", "died"):  # or it would seem to have been killed
                    self._events.pop(("started", fields["process"]), None)
        attempt = self._attempt
        attempt.notes = [*self._events.values()]
        attempt.recoveries = [
            {name: getattr(each, name) for name in _RECOVERY}
            for each in attempt.events(Applied)
            if each.in_place
        ]

    def _has_trained(self, fields: dict[str, Any]) -> bool:
        return bool(self._events.get(("progress", fields.get("process")), {}).get("steps"))


def _key(fields: dict[str, Any]) -> Hashable:
    """An event replaces an earlier one with the same key."""
    topic = fields["topic"]
    if topic in _OF_A_PROCESS:
        return topic, fields["process"]
    if topic in ("raised", "trained"):
        return topic, fields["process"], fields.get("place"), fields.get("number")
    if topic in _OF_A_REMEDY:
        return topic, *map(fields.get, ("remedy", "phase", "fidelity", "in_place", "rank"))
    return str({**fields, "time": 0, "process": 0})
