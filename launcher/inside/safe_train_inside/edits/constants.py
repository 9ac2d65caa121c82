"""Changes values in the job's Python source as it is compiled. Nothing is written to disk.

The launcher has located each value, so only text is replaced here, and any Python's parser will do.
"""

import os
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from typing import Any, Dict, List, Mapping, Optional, Sequence

from .. import events
from ..imports import after_import
from ..patching import patch
from ..protocol import JobConfig
from . import arguments, main_script

Edit = Mapping[str, Any]


def install(job_config: JobConfig) -> None:
    sources = _Sources(job_config.constants)
    _hook_imports(sources)
    main_script.intercept(sources.code, sources.prepare)
    after_import("runpy", lambda runpy: _hook_run_path(runpy, sources))
    after_import("linecache", lambda linecache: _hook_source_lines(linecache, sources))


class _Sources:
    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits: Dict[str, List[Edit]] = {}
        self._texts: Dict[str, str] = {}
        for edit in edits:
            self._edits.setdefault(_identity(edit["path"]), []).append(edit)

    def text(self, path: Any) -> Optional[str]:
        """The edited source, or None for a file that has no edits."""
        try:
            key = _identity(path)
            if key in self._edits and key not in self._texts:
                with open(key, "rb") as file:
                    text = decode_source(file.read())
                self._texts[key] = _edited(text, [e for e in self._edits[key] if "flag" not in e])
        except (OSError, SyntaxError, TypeError, ValueError):
            return None
        return self._texts.get(key)

    def code(self, path: Any) -> Any:
        text = self.text(path)
        return None if text is None else compile(text, path, "exec", dont_inherit=True)

    def prepare(self, path: str) -> None:
        """Call it just before the file's code runs."""
        for edit in self._edits.get(_identity(path), ()):
            if "flag" in edit:
                arguments.rewrite(edit)


def _identity(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _edited(text: str, edits: List[Edit]) -> str:
    lines = text.split("\n")
    spans = {}
    for edit in edits:
        start = _offset(lines, edit)
        if start is not None and text.startswith(edit["old"], start):
            spans[start] = edit
        else:
            events.warn(
                f"{edit['path']} was edited during the run, so line {edit['line']} was left as it is."
            )
    for start in sorted(spans, reverse=True):
        text = text[:start] + spans[start]["new"] + text[start + len(spans[start]["old"]) :]
    return text


def _offset(lines: List[str], edit: Edit) -> Optional[int]:
    """People edit a script while it runs, so a line that has only moved is followed."""
    same = [index for index, line in enumerate(lines) if line == edit["context"]]
    if edit["line"] - 1 in same:
        same = [edit["line"] - 1]
    if len(same) != 1:
        return None
    return sum(len(line) + 1 for line in lines[: same[0]]) + int(edit["column"])


def _hook_imports(sources: _Sources) -> None:
    original = SourceFileLoader.get_code

    def get_code(self: Any, fullname: str) -> Any:
        sources.prepare(self.path)
        # An edited module neither reads nor writes its cached bytecode.
        return sources.code(self.path) or original(self, fullname)

    patch(SourceFileLoader, "get_code", lambda _: get_code, __name__)


def _hook_run_path(runpy: Any, sources: _Sources) -> None:
    """A spawned worker loads its parent's script through runpy.run_path."""

    def compile_edited(source: Any, path: str, mode: str) -> Any:
        return sources.code(path) or compile(source, path, mode, dont_inherit=True)

    patch(runpy, "compile", lambda _: compile_edited, __name__)


def _hook_source_lines(linecache: Any, sources: _Sources) -> None:
    """AutoGraph and TorchScript compile functions again, from the lines that linecache gives them."""
    original = linecache.updatecache

    def updatecache(filename: str, module_globals: Any = None) -> Any:
        text = sources.text(filename)
        if text is None:
            return original(filename, module_globals)
        lines = [line + "\n" for line in text.rstrip("\n").split("\n")]
        linecache.cache[filename] = (len(text), None, lines, filename)
        return lines

    patch(linecache, "updatecache", lambda _: updatecache, __name__)
