"""Watches the two places where a batch size shows: the job's argument parser, and its loaders."""

import atexit
import os
import sys

from .. import events
from ..imports import after_import
from ..protocol import Given
from . import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Mapping, Sequence

_PARSERS = ("argparse", "jsonargparse", "absl.flags", "click.core", "IPython.core.interactiveshell")
_LOADERS = ("torch.utils.data.dataloader", "tensorflow", "keras", "tf_keras", "tensorflow.python.keras")
_MOST_NOTES = 200
_MOST_WORDS = 200

given = Given(values={}, described={}, loaders=[])
_count = 0


def install(edits: "Sequence[Mapping[str, Any]]") -> None:
    def watch(name: str, part: str) -> None:
        def hook(module: "Any") -> None:
            __import__(f"{__package__}.{part}", fromlist=["hook"]).hook(name, module, edits)

        after_import(name, hook, last=True)  # so that an adapter sees the batch that we set

    for name in _PARSERS:
        watch(name, "parsers")
    for name in _LOADERS:
        watch(name, "loaders")
    given.folder = os.getcwd()
    atexit.register(_at_exit)


def program() -> str:
    if not sources.program():
        sources.report()
    return sources.program()


def report() -> None:
    global _count
    if not _count:  # a script may go on to change them
        given.arguments = [str(word) for word in getattr(sys, "argv", [])[1:_MOST_WORDS]]
    _count += 1
    if _count <= _MOST_NOTES:
        given.program = program()
        events.send(given)


def _at_exit() -> None:
    with events.tolerated("safe-train could not note the job's arguments"):
        if not _count:
            report()
