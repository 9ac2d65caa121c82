"""Finds a command as a shell would, and writes its words as the one line that Windows takes."""

import errno
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence

_PROGRAMS = (".com", ".exe")
_BATCH_FILES = (".bat", ".cmd")
# Even between quotes, cmd.exe acts on these.
_NEVER_TEXT = re.compile(r'["%\r\n]')
_PLAIN = re.compile(r"[\w#$*+\-./:?@\\]+", re.ASCII)


def command_line(argv: Sequence[str], env: Mapping[str, str]) -> str:
    """What to give Popen. `env` has upper-case names. Raises OSError."""
    program = _find(argv[0], env)
    # Windows drops a name's last dots and spaces; `_find` has done the same.
    if not program.lower().endswith(_BATCH_FILES):
        return subprocess.list2cmdline([program, *argv[1:]])
    shell = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    words = " ".join(map(_batch_word, [program, *argv[1:]]))
    return f'"{shell}" /d /v:off /s /c "{words}"'


def _find(name: str, env: Mapping[str, str]) -> str:
    """Left to itself, Windows would look beside our own Python first, and only for .exe."""
    for path in _candidates(name, env):
        if os.path.isfile(path):
            return os.path.abspath(path)
    if os.path.dirname(name) and os.path.isdir(name):
        raise OSError(errno.EISDIR, "it is a folder")
    raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))


def _candidates(name: str, env: Mapping[str, str]) -> Iterator[str]:
    runnable = (*_PROGRAMS, *_BATCH_FILES)
    endings = [each for each in env.get("PATHEXT", "").lower().split(";") if each in runnable] or [*runnable]
    if name.lower().endswith(runnable):
        endings = [""]
    if os.path.dirname(name):
        yield from (name + ending for ending in [*endings, ""])
        return
    here = [] if "NODEFAULTCURRENTDIRECTORYINEXEPATH" in env else [os.curdir]
    for folder in filter(None, [*here, *env.get("PATH", "").replace('"', "").split(";")]):
        yield from (os.path.join(folder, name + ending) for ending in endings)


def _batch_word(word: str) -> str:
    if found := _NEVER_TEXT.search(word):
        raise OSError(
            errno.EINVAL,
            f"a batch file would not take the {found[0]!r} in its command as text. "
            "Write that argument inside the file, or run the program itself",
        )
    if _PLAIN.fullmatch(word):
        return word
    # To the program that the batch file hands it to, a last backslash would escape the quote.
    return '"' + word + "\\" * (len(word) - len(word.rstrip("\\"))) + '"'
