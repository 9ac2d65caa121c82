"""Tells whether a job should go on seeing its config under the original name."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_PYTHON = re.compile(r"(python|pypy)[\d.]*w?(\.exe)?|py(\.exe)?", re.IGNORECASE)
_ISOLATING = re.compile(r"-[bBdOqsuv]*[EIS][bBdEIOqsSuv]*")
# An output folder or an experiment named after a file, or a module imported by its name.
_TAKES_NAMES = re.compile(
    rb"""basename|splitext|path\.split|\.stem\b|\)\.name\b|(?:path|file|config|cfg)\.name\b|with_suffix"""
    rb"""|(?:split|partition|replace|removesuffix)\((?:["'][/.\\]|os\.sep)|\[:-[3-5]\]"""
    rb"""|import_module|__import__|fromfile"""
)
_IMPORT = re.compile(rb"^[ \t]*(?:from +\.*([\w.]*) +)?import +([\w.]+)", re.MULTILINE)
_MOST_SOURCES = 60
_MAX_BYTES = 2**19


def runs_our_hooks(argv: Sequence[str]) -> bool:
    """Whether the command is plainly Python, and one that loads launcher/inside."""
    for index, word in enumerate(argv):
        if _PYTHON.fullmatch(os.path.basename(word)):
            return not any(map(_ISOLATING.fullmatch, argv[index + 1 : index + 3]))
    first_line = _head(Path(shutil.which(argv[0]) or argv[0])).partition(b"\n")[0].decode(errors="replace")
    words = first_line[2:].split() if first_line.startswith("#!") else []
    return any(_PYTHON.fullmatch(os.path.basename(word)) for word in words) and runs_our_hooks(words)


def script_of(argv: Sequence[str], folder: Path) -> Path | None:
    """The Python file that the command runs, if it lies in the project."""
    for before, word in zip(("", *argv), argv, strict=False):
        if before == "-m" and (module := next(_modules(word, [folder]), None)):
            return module
        if word.endswith(".py") and os.path.isfile(folder / word):
            return folder / word
    return None


def takes_names_from_paths(script: Path, folder: Path) -> bool:
    """Whether the script, or a module of its project, looks as if a file's name mattered to it."""
    roots = [root / inner for root in (script.parent, folder) for inner in ("", "src", "lib")]
    sources = [script]
    for source in sources:
        text = _head(source)
        if _TAKES_NAMES.search(text):
            return True
        for package, name in _IMPORT.findall(text):
            for module in (package, b".".join(filter(None, (package, name)))):
                found = _modules(module.decode(), [source.parent, *roots])
                sources += [path for path in found if path not in sources][: _MOST_SOURCES - len(sources)]
    return False


def _modules(name: str, roots: list[Path]) -> Iterator[Path]:
    base = name.replace(".", "/")
    for root in dict.fromkeys(roots if base else ()):
        paths = (root / f"{base}{ending}" for ending in (".py", "/__main__.py", "/__init__.py"))
        yield from filter(os.path.isfile, paths)


def _head(path: Path) -> bytes:
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(_MAX_BYTES)
    return b""
