"""Watches the two places where a batch size shows: the job's argument parser, and its loaders."""

import atexit
import os
from typing import Any, Dict, Mapping, Sequence

from .. import events
from ..imports import after_import
from ..protocol import Given
from . import sources

_PARSERS = ("argparse", "jsonargparse", "absl.flags", "click.core", "IPython.core.interactiveshell")
_LOADERS = ("torch.utils.data.dataloader", "tensorflow", "keras", "tf_keras", "tensorflow.python.keras")
_MOST_REPORTS = 200


class Values:
    """What this process has been given so far. `edits` are what a rung changes of it."""

    def __init__(self, edits: Sequence[Mapping[str, Any]]) -> None:
        self.edits, self.given = edits, Given(values={}, described={}, loaders=[], folder=os.getcwd())
        self.has_changed_a_flag = False
        self.open_parsers = 0
        self.helps: Dict[str, Any] = {}  # of argparse's flags, by name
        self._reports = 0

    def install(self) -> None:
        for part, names in (("parsers", _PARSERS), ("loaders", _LOADERS)):
            for name in names:
                self._watch(name, part)
        atexit.register(self._at_exit)

    def program(self) -> str:
        if not sources.program():
            sources.report()
        return sources.program()

    def report(self) -> None:
        if not self._reports:  # a script may go on to change them
            self.given.arguments = sources.arguments()
        self._reports += 1
        if self._reports <= _MOST_REPORTS:
            self.given.program = self.program()
            events.send(self.given)

    def _watch(self, name: str, part: str) -> None:
        def hook(module: Any) -> None:
            __import__(f"{__package__}.{part}", fromlist=["hook"]).hook(name, module, self)

        after_import(name, hook, last=True)  # so that an adapter sees the batch that we set

    def _at_exit(self) -> None:
        with events.tolerated("safe-train could not note the job's arguments"):
            if not self._reports:
                self.report()
