"""Chooses the checkpoint that a retry resumes from."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from launcher.run.checkpoints.integrity import is_whole
from launcher.run.checkpoints.search import CLOCK_SLACK, files_of, matches

_LOADING = re.compile(
    r"EOFError|Unpickling|DataLoss|BadZipFile|DecodeError|truncated|corrupt|PytorchStreamReader"
    r"|\b(load|restore|resume)(_\w+|s)?\(|\bin \w*?_?(load|restore|resume)(_\w+)?$",
    re.MULTILINE,
)
_LOG_END = 2**14


def written_since(pattern: str, folder: Path, since: float) -> list[Path]:
    """Newest first."""
    times = {}
    for path in matches(pattern.replace("{attempt}", "*"), folder):
        with suppress(OSError):
            times[path] = max((file.stat().st_mtime for file in files_of(path)), default=path.stat().st_mtime)
    recent = [path for path, written in times.items() if written >= since - CLOCK_SLACK]
    return sorted(recent, key=lambda path: (times[path], _natural(path)), reverse=True)


def newest_whole(checkpoints: list[Path], rejected: Collection[str]) -> tuple[Path | None, list[Path]]:
    """The newest that can be used, and the newer ones that cannot."""
    for index, (checkpoint, previous) in enumerate(zip_longest(checkpoints, checkpoints[1:])):
        if str(checkpoint) not in rejected and is_whole(checkpoint, previous):
            return checkpoint, checkpoints[:index]
    return None, checkpoints


def as_argument(checkpoint: Path, folder: Path) -> str:
    """TensorFlow names a checkpoint by the prefix of its files."""
    path = checkpoint.relative_to(folder) if checkpoint.is_relative_to(folder) else checkpoint
    return str(path).removesuffix(".index")


def failed_to_load(log: str | None) -> bool:
    """Whether the last error in a log came from reading a saved file."""
    with suppress(OSError), open(log or "", "rb") as file:
        file.seek(max(file.seek(0, 2) - _LOG_END, 0))
        text = file.read().decode(errors="replace").replace("\r", "")
        return bool(_LOADING.search(text[text.rfind("Traceback") :] if "Traceback" in text else text[-500:]))
    return False


def _natural(path: Path) -> list[str]:
    """Puts epoch 10 after epoch 9, where their times are the same."""
    return [part.zfill(20) for part in re.split(r"(\d+)", str(path))]
