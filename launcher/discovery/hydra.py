"""Composes a Hydra application's config, as far as plain defaults lists go."""

import re
from collections.abc import Iterator
from pathlib import Path

from launcher.command.files import is_file, read_start, resolved, shown
from launcher.command.program import Program
from launcher.discovery.config_files import MOST_FILES, ConfigFiles
from launcher.discovery.setting import Origin, Setting
from launcher.settings.places import Arg, Flag

_DEFAULTS = re.compile(r"^defaults:[^\n]*\n((?:(?:[ \t#-][^\n]*)?\n)*)", re.MULTILINE)
_ITEM = re.compile(r"^[ \t]*- +((?:override |optional )*)([\w./@-]+)(?: *: *[\"']?([\w./-]*))?", re.MULTILINE)


def hydra_settings(folder: Path, name: str, program: Program, config_files: ConfigFiles) -> list[Setting]:
    def typed(*flags: str) -> str | None:
        return next(filter(None, (Flag(flag, width=1).read(program.args) for flag in flags)), None)

    if moved := typed("--config-path", "-cp"):
        folder = resolved(program.script.parent if program.script else program.folder, moved)
    if extra := typed("--config-dir", "-cd"):
        folder = folder if is_file(_file(folder, name)) else resolved(program.folder, extra)
    name = typed("--config-name", "-cn") or name
    pairs = (word.partition("=") for word in program.args if "=" in word and not word.startswith("-"))
    chosen = {key.lstrip("+"): value for key, _, value in pairs}
    added = [word[1:].partition("=")[0] for word in program.args if re.match(r"\+\w", word)]

    def compose(choices: dict[str, str]) -> tuple[dict[str, str], list[tuple[Path, str]]]:
        composer = _Composer(folder, choices)
        files = list(composer.files("", name, ""))
        files += [each for group in added for each in composer.files(group, chosen.get(group, ""), group)]
        return composer.overrides, files

    _, files = compose({**compose(chosen)[0], **chosen})
    merged = {}
    for path, package in files:
        for entry in config_files.entries(path):
            key = f"{package}.{entry.key}".strip(".")
            place = Arg(key, program.word, f"{shown(path, program.folder)}:{entry.line}")
            if not entry.key.startswith(("defaults.", "hydra.")):
                merged[key] = Setting(tuple(key.split(".")), entry.text, place, Origin.NAMED_CONFIG)
    return list(merged.values())


def _file(folder: Path, name: str) -> Path:
    return resolved(folder, name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")


class _Composer:
    def __init__(self, folder: Path, choices: dict[str, str]) -> None:
        self._folder, self._choices = folder, choices
        self._seen: set[tuple[Path, str]] = set()
        self.overrides: dict[str, str] = {}

    def files(self, group: str, name: str, package: str) -> Iterator[tuple[Path, str]]:
        """Each file with the package that its keys land in. A later one wins."""
        path = _file(self._folder / group, name)
        if not is_file(path) or (path, package) in self._seen or len(self._seen) >= MOST_FILES:
            return
        self._seen.add((path, package))
        text = read_start(path).decode(errors="replace").replace("\r\n", "\n") + "\n"
        if header := re.search(r"^# *@package +(\S+)", text, re.MULTILINE):
            package = header[1].replace("_global_", "").replace("_group_", group)
        package = package.replace("/", ".").strip(".")
        items = _ITEM.findall(block[1]) if (block := _DEFAULTS.search(text)) else []
        for keyword, target, option in items:
            target, at, moved = target.partition("@")
            inner = target.strip("/") if target.startswith("/") else f"{group}/{target}".strip("/")
            if target == "_self_":
                yield path, package
            elif "override" in keyword:
                self.overrides[inner] = option
            elif option or inner in self._choices:
                home = "" if moved == "_global_" else f"{package}.{moved if at else target.strip('/')}"
                yield from self.files(inner, self._choices.get(inner, option), home)
            else:
                inner, _, option = inner.rpartition("/")
                yield from self.files(inner, option, f"{package}.{moved or target.rpartition('/')[0]}")
        if all(target != "_self_" for _, target, _ in items):
            yield path, package
