"""Chooses the checkpoint that a retry resumes from. A half-written one is told without loading it."""

import json
import re
import struct
import zipfile
from collections.abc import Collection
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import BinaryIO

from launcher.command.files import read_end
from launcher.run.checkpoints.search import CLOCK_SLACK, files_of, matches

_LOADING = re.compile(
    r"EOFError|Unpickling|DataLoss|BadZipFile|DecodeError|truncated|corrupt|PytorchStreamReader"
    r"|\b(load|restore|resume)(_\w+|s)?\(|\bin \w*?_?(load|restore|resume)(_\w+)?$",
    re.MULTILINE,
)
_LOG_END = 2**14
_TENSORFLOW_INDEX_END = bytes.fromhex("57fb808b247547db")
# Smaller files differ in size by their content. Larger ones hold the same tensors each time.
_COMPARABLE_SIZE = 2**16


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
    text = read_end(Path(log or ""), _LOG_END).replace("\r", "")
    return bool(_LOADING.search(text[text.rfind("Traceback") :] if "Traceback" in text else text[-500:]))


def _natural(path: Path) -> list[str]:
    """Puts epoch 10 after epoch 9, where their times are the same."""
    return [part.zfill(20) for part in re.split(r"(\d+)", str(path))]


def is_whole(checkpoint: Path, previous: Path | None) -> bool:
    """By its format's own end where that is known, else by its size beside the one before it."""
    try:
        files = files_of(checkpoint)
        verdicts = [_ends_properly(file) for file in files]
        size = sum(file.stat().st_size for file in files)
        if not size or False in verdicts:
            return False
        if previous is None or (checkpoint.is_file() and verdicts == [True]):
            return True
        before = sum(file.stat().st_size for file in files_of(previous))
        return before < _COMPARABLE_SIZE or size >= 0.9 * before
    except OSError:
        return False


def _ends_properly(path: Path) -> bool | None:
    """None for a format that does not say where it ends."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(64)
        try:
            if head.startswith(b"PK\x03\x04"):  # PyTorch, .keras and .npz
                return zipfile.is_zipfile(file)
            if head.startswith(b"\x89HDF\r\n\x1a\n"):
                return _hdf5_is_whole(head, size)
            if path.suffix == ".safetensors":
                return _safetensors_is_whole(file, size)
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, struct.error):
            return False
        if path.suffix == ".index":  # TensorFlow writes it after the data
            file.seek(max(size - 8, 0))
            return file.read() == _TENSORFLOW_INDEX_END
    return None


def _hdf5_is_whole(head: bytes, size: int) -> bool:
    # The superblock holds the file's length, and has it right only once the file is closed.
    offset = {0: 40, 1: 44}.get(head[8], 28)
    return bool(struct.unpack_from("<Q", head, offset)[0] == size)


def _safetensors_is_whole(file: BinaryIO, size: int) -> bool:
    file.seek(0)
    (length,) = struct.unpack("<Q", file.read(8))
    if length > min(size, 10**8):
        return False
    tensors = json.loads(file.read(length))
    ends = [tensor["data_offsets"][1] for name, tensor in tensors.items() if name != "__metadata__"]
    return bool(8 + length + max(ends, default=0) <= size)
