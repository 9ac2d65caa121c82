"""Tells whether a job should go on seeing its config under the original name."""

import re
from collections.abc import Sequence

from launcher.command.files import read_start
from launcher.command.installed import find_module
from launcher.command.program import Program

_ISOLATING = re.compile(r"-[bBdOPqsuv]*[EIS][bBdEIOPqsSuv]*m?")
# An output folder or an experiment named after a file, or a module imported by its name.
_TAKES_NAMES = re.compile(
    rb"""basename|splitext|path\.split|\.stem\b|\)\.name\b|(?:path|file|config|cfg)\.name\b|with_suffix"""
    rb"""|(?:split|partition|replace|removesuffix)\((?:["'][/.\\]|os\.sep)|\[:-[3-5]\]"""
    rb"""|import_module|__import__|fromfile"""
)
_IMPORT = re.compile(rb"^[ \t]*(?:from +\.*([\w.]*) +)?import +([\w.]+)", re.MULTILINE)
_MOST_SOURCES = 60
_MAX_BYTES = 2**19


def runs_our_hooks(argv: Sequence[str], program: Program) -> bool:
    """Whether the command is plainly Python, and one that loads launcher/inside."""
    wrappers = argv[: len(argv) - len(program.args)]
    shut_out = "PYTHONPATH" in program.assigned or any(map(_ISOLATING.fullmatch, wrappers))
    return program.script is not None and not shut_out


def takes_names_from_paths(program: Program) -> bool:
    """Whether the script, or a module that it imports, looks as if a file's name mattered to it."""
    roots = [root / inner for root in program.roots for inner in ("", "src", "lib")]
    sources = [program.script] if program.script else []
    for source in sources:
        text = read_start(source, _MAX_BYTES)
        if _TAKES_NAMES.search(text):
            return True
        for module in _imported(text):
            found = {find_module(root, module.split(".")) for root in {source.parent, *roots}}
            sources += [path for path in found if path and path not in sources][
                : _MOST_SOURCES - len(sources)
            ]
    return False


def _imported(text: bytes) -> list[str]:
    pairs = [(package.decode(), name.decode()) for package, name in _IMPORT.findall(text)]
    return list(
        dict.fromkeys(each for first, name in pairs for each in (first, f"{first}.{name}".lstrip(".")))
    )
