"""Collects every setting of a job, from its command, its source and its configs."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from launcher.command.files import read_start, resolved, shown
from launcher.command.program import Program, program_name
from launcher.command.shell import find_call
from launcher.discovery.config_files import ConfigFiles, config_at, is_input, named_configs
from launcher.discovery.hydra import hydra_settings
from launcher.discovery.names import Role, role_of
from launcher.discovery.observed import failed_program, from_inside, opened_settings, with_parsed
from launcher.discovery.option import Option, Position
from launcher.discovery.seen import Seen
from launcher.discovery.setting import Interest, Origin, Setting, Use
from launcher.discovery.source.config_paths import config_paths
from launcher.discovery.source.module import BadSource
from launcher.discovery.source.reading import Reading, Traits
from launcher.discovery.typed import (
    positional_settings,
    shell_text_settings,
    through_shell,
    typed_settings,
)
from launcher.model.job import Job
from launcher.settings.places import Arg, Flag


class Survey:
    def __init__(self, job: Job, outer: Program, files: bool = True, seen: Seen | None = None) -> None:
        """Without `files` no config is opened. With `seen` it is about the program that failed."""
        self.seen = seen
        self.warnings: list[str] = []
        self.job, self.outer = job, outer
        self._call = find_call(outer, job) if outer.shell else None
        self.program = self._call.program if self._call else outer
        self.launched_on = outer.gpus or self.program.gpus
        # Whether words that are added to the command reach the script.
        self._open = not self._call or self._call.forwards
        failed = failed_program(seen, job) if seen else self.program
        # Whether the command starts it in a way that could not be read.
        self._inner = bool(failed.word) and not _is_same(failed, self.program)
        if self._inner:
            self.program, self._call, self._open = failed, None, False
        self._reading = self._read_script()
        self.traits = self._reading.traits if self._reading else Traits()
        self.options = self._reading.options if self._reading else []
        self._config_files = ConfigFiles()
        typed = self._typed()
        by_key = {".".join(setting.path): setting for setting in typed}
        untyped = [option for option in self.options if option.name not in by_key and option.width != 0]
        self.settings = (
            [*typed, *self._defaults(untyped), *self._configs(untyped, by_key)] if files else typed
        )
        self.settings += self._reading.variables if self._reading else []
        if seen:
            opened = opened_settings(seen, self._config_files, self.sources)
            self.settings = with_parsed([*self.settings, *opened], seen, self.program, self._inner)
        self.warnings += self._config_files.warnings

    @property
    def only_evaluates(self) -> bool:
        """Whether the program is one like eval.py."""
        named = role_of(self.program.script.stem if self.program.script else "") is Role.EVALUATION
        return not self.seen.trains and (named or self.seen.follows_training) if self.seen else named

    @property
    def swallows_arguments(self) -> str:
        """The command's program, if words that are added to the command would go no further."""
        outer = self.outer
        if outer.shell is not None and not re.search(r"\$\{?[@*1-9]|getopts", outer.shell):
            return outer.word if outer.shell_file else "the shell"
        return outer.word if program_name(outer.word) == "make" else ""

    @property
    def sources(self) -> tuple[Path, ...]:
        modules = self._reading.project.texts if self._reading else ()
        paths = (self.outer.shell_file, self.program.script, *modules, *self._config_files.files)
        return tuple(dict.fromkeys(filter(None, paths)))

    @property
    def knows_every_flag(self) -> bool:
        return bool(self._reading and self._reading.knows_every_flag)

    @property
    def misses_config(self) -> bool:
        """Whether the script loads a config that was not found."""
        return self.traits.loads_config and not any(self._config_files.files.values())

    def uses(self, interest: Interest) -> list[Use]:
        # The script may take a setting from sys.argv by its position.
        words = [] if self._call or self._inner else positional_settings(self.program)
        try:
            return self._reading.uses(interest, [*self.settings, *words]) if self._reading else []
        except (RecursionError, TimeoutError):
            # The command and the configs can still be searched.
            self.warnings.append(f"{self.program.word} is too intricate to be searched for knobs.")
            return []

    def mentions(self, word: str) -> bool:
        texts = self._reading.project.texts.values() if self._reading else ()
        return any(word in text for text in (self.outer.shell or "", *self.job.argv, *texts))

    def _read_script(self) -> Reading | None:
        script = self.program.script
        if script is None:
            return None
        try:
            reading = Reading(
                script, self.program, self.job.folder, {**self.job.env, **self.program.assigned}
            )
        except BadSource as error:
            self.warnings.append(f"{shown(script, self.job.folder)} was not searched for knobs: {error}.")
            return None
        self.warnings += reading.project.warnings
        return reading

    def _typed(self) -> list[Setting]:
        typed = typed_settings(self.program, self.options)
        if self._call:
            return [through_shell(each, self._call, self.outer, self.options) for each in typed]
        if self._inner:
            return [from_inside(each, self.program) for each in typed]
        inline = self.outer.shell if not self.outer.shell_file else None
        return typed + shell_text_settings(inline or "")

    def _defaults(self, options: list[Option]) -> Iterator[Setting]:
        filed = {each.name: each.text for each in typed_settings(self._flag_files(), self.options)}
        for option in {option.name: option for option in reversed(options)}.values():
            text = filed.get(option.name, option.default)
            reaches = self._open and (not self._call or option.position is Position.LAST)
            if reaches and option.position is not Position.UNSURE:
                place = option.added(self.outer.word)
                yield Setting(tuple(option.name.split(".")), text, place, Origin.OPTION, option.help)
            elif self._reading and option.name not in filed and (default := self._reading.default_of(option)):
                yield default

    def _flag_files(self) -> Program:
        """The flags in absl's --flagfile and argparse's @file, which one at the end overrides."""
        args = self.program.args
        names = [Flag("--flagfile").read(args), *(word[1:] for word in args if word.startswith("@"))]
        texts = [read_start(resolved(self.program.folder, name)) for name in names if name]
        return self.program._replace(args=tuple(b" ".join(texts).decode(errors="replace").split()))

    def _configs(self, untyped: list[Option], typed: dict[str, Setting]) -> Iterator[Setting]:
        program, config_files = self.program, self._config_files
        if application := self._reading.hydra() if self._reading else None:
            for setting in hydra_settings(*application, program, config_files) if self._open else ():
                if isinstance(setting.place, Arg) and setting.place.key not in typed:
                    yield replace(setting, place=replace(setting.place, script=self.outer.word))
            return
        if program_name(program.word) in ("yolo", "ultralytics") and program.script and self._open:
            yield from (each for each in self._yolo_defaults(program.script) if each.name not in typed)
        defaults = [
            config_at(program.folder, each.default or "", each.name)
            for each in untyped
            if is_input(each.name)
        ]
        yield from config_files.settings(
            [*filter(None, defaults), *named_configs(program)], Origin.NAMED_CONFIG
        )
        for path in self._configs_in_source():
            if path not in config_files.files and config_at(program.folder, str(path), ""):
                yield from config_files.settings([path], Origin.OTHER_CONFIG)

    def _configs_in_source(self) -> Iterator[Path]:
        if self._reading:
            yield from config_paths(self._reading.project, self.program.folder)

    def _yolo_defaults(self, script: Path) -> Iterator[Setting]:
        """Ultralytics takes any key of its packaged default.yaml as `key=value`."""
        path = script.with_name("default.yaml")
        if not any(word.startswith("cfg=") for word in self.program.args):
            for entry in self._config_files.entries(path):
                place = Arg(entry.key, self.outer.word, f"{shown(path, self.job.folder)}:{entry.line}")
                yield Setting((entry.key,), entry.text, place, Origin.NAMED_CONFIG)


def _is_same(one: Program, other: Program) -> bool:
    scripts = [each.script and os.path.realpath(each.script) for each in (one, other)]
    return one is other or (bool(scripts[0]) and scripts[0] == scripts[1])
