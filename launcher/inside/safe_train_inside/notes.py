"""Tells the launcher, and the user, what happened in here.

A note is a JSON line with a `topic`. Its `say`, if it has one, goes into the run's summary.
"""

import contextlib
import json
import sys
from typing import List, Optional

_paths: List[str] = []


def send_to(path: Optional[str]) -> None:
    _paths[:] = [path] if path else []


def note(topic: str, **facts: object) -> None:
    for path in _paths:
        with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(dict(facts, topic=topic)) + "\n")


def say(text: str) -> None:
    sys.stderr.write(f"safe-train: {text}\n")
