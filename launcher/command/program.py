"""Sees through wrappers to the script that a command runs."""

import os
import re
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from launcher.command.files import is_file, read_start, resolved
from launcher.command.installed import console_entry, find_module, site_folders, which
from launcher.command.launchers import LAUNCHERS, gpus_asked
from launcher.model.job import Job

PYTHON = re.compile(r"(python|pypy|ipython)[\d.]*w?|py")
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_PYTHON_FLAGS_WITH_VALUE = ("-W", "-X", "--check-hash-based-pycs")
# These run the command that follows their own options. Some have a verb before it.
_WRAPPERS = {"env", "nice", "nohup", "time", "timeout", "stdbuf", "taskset", "numactl", "ionice", "exec"}
_WRAPPERS |= {"srun", "xvfb-run", "caffeinate", "setsid", "command", *LAUNCHERS}
_WRAPPERS |= {"uv", "conda", "mamba", "micromamba", "poetry", "pipenv", "pdm", "pixi", "hatch", "rye"}
# What these run is out of our sight.
_ELSEWHERE = ("ssh", "kubectl", "oc", "gcloud", "docker", "podman", "nerdctl")
_IGNORES_PYTHONPATH = re.compile(r"-[bBdiOPqsuv]*[IES][a-zA-Z]*")
_VERBS = ("run", "launch")
_VALUED = re.compile(
    r"-[npC]|--(name|prefix|with|python|project|directory|extra|group|cwd|env\S*|\S*config\S*)"
)
_MODULE_WRAPPERS = {
    "torch.distributed.launch": "torchrun",
    "torch.distributed.run": "torchrun",
    "accelerate.commands.launch": "accelerate",
    "deepspeed.launcher.runner": "deepspeed",
    "cProfile": "command",
    "pdb": "command",
}


class Program(NamedTuple):
    folder: Path  # where it runs
    args: tuple[str, ...] = ()  # its own arguments
    word: str = ""  # the word of the command that they follow
    script: Path | None = None  # Python source
    function: str = ""  # the one that a console script calls
    roots: tuple[Path, ...] = ()  # where its project's modules are imported from
    shell: str | None = None  # the text, if it is a shell script
    shell_file: Path | None = None
    bars_hooks: str = ""  # what keeps our code from loading inside its Python, if anything
    assigned: Mapping[str, str] = {}  # by `env NAME=VALUE`
    gpus: tuple[int | None, str] | None = None  # what a distributed launcher asks for, and in which words


def locate(job: Job) -> Program:
    return _Search(job).program(job.argv)


def program_name(word: str) -> str:
    return PureWindowsPath(word).name.lower().removesuffix(".exe")


class _Search:
    def __init__(self, job: Job) -> None:
        self._env = dict(job.env)
        self._found = Program(job.folder)

    def program(self, words: tuple[str, ...]) -> Program:
        python = "python"
        while words:
            name = program_name(words[0])
            if PYTHON.fullmatch(name):
                rest = _after_python_flags(words[1:])
                flags = takewhile(lambda word: word.startswith("-"), words[1:])
                if flag := next(filter(_IGNORES_PYTHONPATH.fullmatch, flags), None):
                    self._found = self._found._replace(bars_hooks=f"`python {flag}` ignores PYTHONPATH")
                python, words = words[0], rest
                if words[:1] != ("-m",):
                    return self._script(words)
            elif words[0] == "-m":
                if "".join(words[1:2]) not in _MODULE_WRAPPERS:
                    return self._module(words[1:], python)
                words = self._unwrap(_MODULE_WRAPPERS[words[1]], words[2:])
            elif name in _WRAPPERS:
                words = self._unwrap(name, words[1:])
            elif name in _SHELLS:
                return self._shell(words[1:])
            else:
                program, wrapped = self._executable(words), _wrapped(words)
                # A shell script is read, since it may choose the cards.
                if program.shell is not None or name in _ELSEWHERE or not wrapped:
                    return program
                words = wrapped
        return self._found

    def _unwrap(self, wrapper: str, words: tuple[str, ...]) -> tuple[str, ...]:
        start = next((at for at in range(len(words)) if self._starts_command(words, at)), len(words))
        own, rest = words[:start], words[start:]
        assigned = dict(word.split("=", 1) for word in own if re.match(r"[A-Za-z_]\w*=", word))
        self._env |= assigned
        if "PYTHONPATH" in assigned:
            self._found = self._found._replace(bars_hooks="the command replaces PYTHONPATH")
        gpus = self._found.gpus or gpus_asked(wrapper, own)
        self._found = self._found._replace(assigned={**self._found.assigned, **assigned}, gpus=gpus)
        return ("-m", *rest[1:]) if rest[:1] == ("--module",) else rest

    def _starts_command(self, words: tuple[str, ...], at: int) -> bool:
        word = words[at]
        if word in ("-m", "--module"):
            return True
        if word.startswith("-") or "=" in word or word in _VERBS or (at and _VALUED.fullmatch(words[at - 1])):
            return False
        before = words[at - 1] if at else ""
        if is_command(word) or before in _VERBS:
            return True
        # The `test` of `srun --partition test python train.py` is a program too.
        if before.startswith("-") and "=" not in before and any(map(is_command, words[at:])):
            return False
        return which(word, self._found.folder, self._env) is not None

    def _with(self, words: tuple[str, ...]) -> Program:
        return self._found._replace(word="".join(words[:1]), args=words[1:])

    def _search_path(self) -> list[Path]:
        entries = self._env.get("PYTHONPATH", "").split(os.pathsep)
        return [resolved(self._found.folder, entry) for entry in entries if entry]

    def _script(self, words: tuple[str, ...]) -> Program:
        if words[:1] == ("-c",):
            return self._with(words[1:])
        if not words:
            return self._found
        path = resolved(self._found.folder, words[0])
        path = path / "__main__.py" if os.path.isdir(path) else path
        if not os.path.exists(path):
            return self._with(words)
        path = Path(os.path.realpath(path)) if os.path.islink(path) else path
        roots = (path.parent, *_own(self._search_path()), self._found.folder)
        return self._with(words)._replace(script=path, roots=roots)

    def _module(self, words: tuple[str, ...], python: str, name: str = "") -> Program:
        folder = self._found.folder
        local = [folder, *self._search_path()]
        installed = site_folders(which(python, folder, self._env))
        parts = (name or "".join(words[:1])).split(".")
        for root in (*local, *installed, folder / "src"):
            if path := find_module(root, [*parts, "__main__"]) or find_module(root, parts):
                return self._with(words)._replace(script=path, roots=(root, *_own(local)))
        return self._with(words)

    def _shell(self, words: tuple[str, ...]) -> Program:
        for at, word in enumerate(words):
            if re.fullmatch(r"-[a-z]*c[a-z]*", word):
                return self._with(words[at + 1 :])._replace(shell="".join(words[at + 1 : at + 2]))
            if not word.startswith("-") and word != "pipefail":
                return self._shell_file(words[at:], resolved(self._found.folder, word))
        return self._found

    def _shell_file(self, words: tuple[str, ...], path: Path) -> Program:
        text = read_start(path).decode(errors="replace")
        return self._with(words)._replace(shell=text, shell_file=path if is_file(path) else None)

    def _executable(self, words: tuple[str, ...]) -> Program:
        folder = self._found.folder
        path = which(words[0], folder, self._env)
        if path and (entry := console_entry(path)):
            return self._module(words, str(path), entry[0])._replace(function=entry[1])
        path = path or resolved(folder, words[0])
        first_line = read_start(path, 200).partition(b"\n")[0]
        if path.suffix == ".py" or re.match(rb"#!.*(python|uv run)", first_line):
            return self._script((str(path), *words[1:]))._replace(word=words[0])
        if path.suffix == ".sh" or re.match(rb"#!.*sh\b", first_line):
            return self._shell_file(words, path)
        return self._with(words)


def _wrapped(words: tuple[str, ...]) -> tuple[str, ...]:
    """The command in `op run -- python train.py`."""
    rest = words[words.index("--") + 1 :] if "--" in words else ()
    return rest if rest and is_command(rest[0]) else ()


def _own(folders: list[Path]) -> list[Path]:
    """A cluster puts whole frameworks on PYTHONPATH, and those are not the user's project."""
    return [folder for folder in folders if folder.name not in ("site-packages", "dist-packages")]


def is_command(word: str) -> bool:
    """Whether its name alone shows that it starts a program."""
    name = program_name(word)
    return bool(PYTHON.fullmatch(name)) or name in (*_WRAPPERS, *_SHELLS) or name.endswith((".py", ".sh"))


def _after_python_flags(words: tuple[str, ...]) -> tuple[str, ...]:
    while words and words[0].startswith("-"):
        if mode := re.fullmatch(r"-[bBdEiIOPqsSuv]*([mc])(.*)", words[0], re.DOTALL):
            return (f"-{mode[1]}", *filter(None, [mode[2]]), *words[1:])
        words = words[2 if words[0] in _PYTHON_FLAGS_WITH_VALUE else 1 :]
    return words
