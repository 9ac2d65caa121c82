"""Turns a ladder's `file:` and `key:` into bindings."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from launcher.errors import UserError, did_you_mean
from launcher.model.job import Binding, Job
from launcher.model.ladder import Declaration
from launcher.settings.configs.document import is_config
from launcher.settings.configs.place import ConfigKey, shown
from launcher.settings.configs.read import Entry, included, read_config
from launcher.settings.configs.tree import Unreadable
from launcher.settings.configs.words import files_meant, is_pattern, mentions

_MOST_FILES = 100
_MOST_CHOICES = 12


def bind_file(declaration: Declaration, job: Job) -> list[Binding]:
    """Raises UserError if the file or one of the keys is not there, unless the binding is optional."""
    files = files_meant(declaration.target, job)
    if not files and not declaration.optional:
        raise UserError(f"{declaration.where}: {_no_file(declaration.target, job)}")
    entries: dict[Path, tuple[Entry, ...]] = {}
    problems = []
    for path in files:
        try:
            entries[path] = read_config(path)
        except Unreadable as error:
            problems.append(str(error))
    bindings = []
    for key in declaration.names:
        places = [found for path in entries for found in _look_up(key, path)]
        if not places and not declaration.optional:
            problem = (
                f"{problems[0]}. Mend it, or remove this binding." if problems else _no_key(key, entries)
            )
            raise UserError(f"{declaration.where}: {problem}")
        for path, entry in places:
            original = _original(entry, declaration.start)
            place = ConfigKey(path, entry.key, entry.line)
            bindings.append(Binding(place, original, declaration.min, declaration.multiple_of))
    return list(dict.fromkeys(bindings))


def _look_up(key: str, path: Path) -> list[tuple[Path, Entry]]:
    """In the file itself, or else in the nearest base that has it. Of two bases the later wins."""
    waiting = [path]
    seen: set[Path] = set()
    while waiting and len(seen) < _MOST_FILES:
        if (file := waiting.pop()) in seen:
            continue
        seen.add(file)
        try:
            entries = read_config(file)
        except Unreadable:
            continue
        if found := [(file, each) for each in entries if each.key == key or fnmatchcase(each.key, key)]:
            return found
        waiting += included(file)
    return []


def _original(entry: Entry, start: str | None) -> str | None:
    """`start:` speaks for a value such as null or ${batch}."""
    return entry.text if start is None or any(map(str.isdigit, entry.text)) else start


def _no_file(target: str, job: Job) -> str:
    named = [mention.name for mention in mentions(job.argv, job.folder) if is_config(mention.path)]
    if is_pattern(target):
        return f"the command names no file like `{target}`. Name one, or give the file's path in the ladder."
    beside = [os.path.join(os.path.dirname(target), name) for name in _listing((job.folder / target).parent)]
    known = {name for name in (*named, *beside) if is_config(Path(name))}
    return f"there is no file `{target}` in {job.folder}. {_hint(target, known) or 'Check the path.'}"


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def _no_key(key: str, entries: dict[Path, tuple[Entry, ...]]) -> str:
    known = {entry.key for each in entries.values() for entry in each}
    last = key.rpartition(".")[2].lower()
    namesakes = sorted(each for each in known if each.rpartition(".")[2].lower() == last)
    hint = " or ".join(f"`{each}`" for each in namesakes[:_MOST_CHOICES])
    hint = f"Did you mean {hint}?" if hint else _hint(key, known)
    files = " or ".join(map(shown, entries))
    return (
        f"`{key}` is no plain value in {files}. {hint or 'Write its whole path, such as train.batch_size.'}"
    )


def _hint(word: str, known: set[str]) -> str:
    hint = did_you_mean(word, known) if known else ""
    return hint if hint.startswith("Did") or len(known) <= _MOST_CHOICES else ""
