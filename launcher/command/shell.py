"""Finds the one training command in a shell script. Only plain variables and `cd` are understood."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from launcher.command.files import resolved
from launcher.command.program import Program, locate
from launcher.model.job import Job

_MOST_COMMANDS = 300
_LONGEST = 4096
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^${}]*))?\})")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_ALL_ARGUMENTS = ("$@", "${@}", "$*")
_KEYWORDS = ("export", "then", "do", "else", "local", "readonly", "{")


@dataclass(frozen=True)
class ShellCall:
    program: Program
    forwards: bool  # it ends with "$@"
    variables: Mapping[str, str]  # a flag or key -> the environment variable that gives its value


def find_call(shell: Program, job: Job) -> ShellCall | None:
    """None unless one command stands out."""
    state = _State(shell, job)
    calls = [call for words in _commands(shell.shell or "") if (call := state.run(words))]
    training = [call for call in calls if "train" in f"{call.program.word} {call.program.args[:1]}".lower()]
    return next((group[0] for group in (calls, training) if len(group) == 1), None)


def expanded_commands(shell: Program, job: Job) -> list[list[str]]:
    """Every command of the script, with the variables filled in that can be."""
    state, commands = _State(shell, job), []
    for words in filter(None, _commands(shell.shell or "")):
        commands.append([state.expand(word) for word in words])
        state.assign(words)
    return commands


def _commands(text: str) -> Iterator[list[str]]:
    lines = text.replace("\r\n", "\n").replace("\\\n", " ").split("\n")
    for line in lines[:_MOST_COMMANDS]:
        splitter = shlex.shlex(line[:_LONGEST], posix=True, punctuation_chars=";&|<>")
        splitter.whitespace_split = True
        try:
            words = list(splitter)
        except ValueError:
            continue
        command: list[str] = []
        redirected = False
        for word in [*words, ";"]:
            if word in (";", "&&", "||", "|", "&", "|&"):
                yield command
                command, redirected = [], False
            elif word and not word.strip("<>&"):
                command, redirected = command[:-1] if command[-1:] == ["2"] else command, True
            elif not redirected and (command or word not in _KEYWORDS):
                command.append(word)


class _State:
    def __init__(self, shell: Program, job: Job) -> None:
        self._shell = shell
        self._folder = job.folder
        self._values = {**job.env, **shell.assigned, **{str(n): w for n, w in enumerate(shell.args, 1)}}
        self._bars_hooks = shell.bars_hooks
        self._origins: dict[str, str | None] = {}  # for each variable that the script sets

    def assign(self, words: list[str]) -> list[str]:
        """Takes in the leading assignments, and returns the rest."""
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            name, text = assignment.groups()
            self._origins[name], self._values[name] = self._origin(text), self.expand(text)
            if name == "PYTHONPATH" and name not in text:
                self._bars_hooks = f"{self._shell.word} replaces PYTHONPATH without keeping $PYTHONPATH in it"
            words = words[1:]
        return words

    def run(self, words: list[str]) -> ShellCall | None:
        words = self.assign(words)
        if words[:1] == ["cd"]:
            self._folder = self._destination(words[1:])
        if not words or words[0] in ("cd", "echo", "source", "."):
            return None
        argv = [
            new
            for word in words
            for new in (self._shell.args if word in _ALL_ARGUMENTS else [self.expand(word)])
        ]
        program = locate(Job(tuple(argv), self._folder, self._values))
        if not program.script and not program.gpus:
            return None
        variables = {}
        for before, word in zip(["", *words], words, strict=False):
            key, equals, text = word.partition("=")
            if origin := self._origin(text if equals else word):
                variables[key if equals else before] = origin
        program = program._replace(bars_hooks=program.bars_hooks or self._bars_hooks)
        return ShellCall(program, words[-1] in _ALL_ARGUMENTS, variables)

    def _destination(self, words: list[str]) -> Path:
        text = " ".join(words)
        if "dirname" in text and self._shell.shell_file:
            return resolved(self._shell.shell_file.parent, "." + text.rpartition(")")[2])
        return resolved(self._folder, self.expand(text))

    def expand(self, text: str) -> str:
        return _REFERENCE.sub(lambda m: self._values.get(m[1] or m[2]) or m[3] or m[0], text)[:_LONGEST]

    def _origin(self, text: str) -> str | None:
        """The inherited variable that alone decides this text."""
        reference = _REFERENCE.fullmatch(text)
        name = (reference[1] or reference[2]) if reference else None
        return self._origins.get(name, name) if name and not name.isdigit() else None
