"""Turns what a program was seen to parse and to read into settings."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from launcher.command.files import read_start, shown
from launcher.command.program import Program, locate
from launcher.discovery.config_files import ConfigFiles, config_at
from launcher.discovery.names import is_accumulation, squeezed
from launcher.discovery.seen import Seen
from launcher.discovery.setting import Origin, Setting
from launcher.model.job import Job
from launcher.settings.constants import ParsedValue, PassedValue
from launcher.settings.places import Arg, Flag

_TELLING = re.compile(rb"batch|\bbsz?\b|accum", re.IGNORECASE)
_NOT_THE_JOBS = re.compile(r"[/\\](\.cache|\.config|\.keras|\.jupyter|wandb)[/\\]")


def failed_program(seen: Seen, job: Job) -> Program:
    folder = Path(seen.folder or job.folder)
    if seen.notebook or not seen.program:
        return Program(folder, word="the notebook's" if seen.notebook else "")
    program = locate(Job((seen.program, *seen.arguments), folder, job.env))
    return program._replace(word=shown(Path(seen.program), job.folder))


def from_inside(setting: Setting, program: Program) -> Setting:
    """The same setting, for a program that the command starts out of our sight."""
    place, text = setting.place, setting.text or ""
    if program.script and isinstance(place, Flag | Arg) and " " not in text:
        key = place.flag if isinstance(place, Flag) else place.key
        return replace(setting, place=PassedValue(program.script, program.word, key, text))
    return replace(setting, obstacle=f"is given to {program.word} in a form that cannot be changed")


def with_parsed(settings: Sequence[Setting], seen: Seen, program: Program, inner: bool) -> list[Setting]:
    """The parser's own result replaces what was read of it. A flag that was read rightly stays a flag."""
    found = list(settings)
    for name, value in seen.values.items():
        path = tuple(name.split("."))
        same = [each for each in found if each.origin in (Origin.TYPED, Origin.OPTION) and _names(each, path)]
        if not inner and any(each.count == value and not each.obstacle for each in same):
            continue
        follows = is_accumulation(path[-1]) and not seen.notebook
        place = ParsedValue(seen.program, name, str(value), program.word, follows)
        typed = any(each.origin is Origin.TYPED for each in same)
        found = [each for each in found if each not in same]
        origin = Origin.TYPED if typed else Origin.OPTION
        found.append(Setting(path, str(value), place, origin, seen.described.get(name, "")))
    return found


def _names(setting: Setting, path: tuple[str, ...]) -> bool:
    """Under a subcommand, the parser puts its name before the flag's."""
    return list(map(squeezed, setting.path)) == list(map(squeezed, path[-len(setting.path) :]))


def opened_settings(seen: Seen, config_files: ConfigFiles, known: Sequence[Path]) -> Iterator[Setting]:
    """From the files that it read, and the modules that it loaded by a path or a name of its own making."""
    searched = {os.path.realpath(path) for path in (*known, Path(seen.program))}
    words = {part for word in seen.arguments for part in (word, *re.split(r"[=:]", word))}
    warnings = list(config_files.warnings)
    for name in seen.files:
        path = config_at(Path(seen.folder), name, "")
        if not path or os.path.realpath(path) in searched or _NOT_THE_JOBS.search(name):
            continue
        if path.suffix == ".py" and not _TELLING.search(read_start(path)):
            continue
        named = path.stem in {Path(word).stem for word in words}
        for setting in config_files.settings([path], Origin.OTHER_CONFIG):
            yield replace(setting, asked=named + (not words.isdisjoint(setting.path[:-1])))
    config_files.warnings[:] = warnings
