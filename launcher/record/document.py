"""The run record as JSON."""

import json
from dataclasses import asdict, fields
from typing import Any, TypeVar

from launcher.model.failure import Figures, Kind
from launcher.model.run import Attempt, CardUse, Run
from launcher.model.settings import Settings

FORMAT = 1
T = TypeVar("T", Run, Attempt, CardUse, Settings, Figures)


def to_document(run: Run) -> dict[str, Any]:
    return {"format": FORMAT, **asdict(run)}


def from_json(text: str | bytes) -> Run:
    """Raises ValueError for anything but a record that this version can read."""
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise ValueError("it was written by a newer safe-train")
        return _build(Run, document, attempts=[_attempt(each) for each in document["attempts"]])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a run record ({error!r})") from None


def _attempt(entry: dict[str, Any]) -> Attempt:
    return _build(
        Attempt,
        entry,
        kind=entry["kind"] and Kind(entry["kind"]),
        position=_build(Settings, entry["position"], rungs=tuple(entry["position"]["rungs"])),
        figures=_build(Figures, entry["figures"], shape=tuple(entry["figures"]["shape"])),
        cards=[_build(CardUse, card, samples=list(map(tuple, card["samples"]))) for card in entry["cards"]],
    )


def _build(shape: type[T], entry: dict[str, Any], /, **parsed: Any) -> T:
    """Passes over fields that a later version has added."""
    return shape(**{each.name: entry[each.name] for each in fields(shape) if each.name in entry} | parsed)
