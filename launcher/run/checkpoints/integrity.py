"""Tells a half-written checkpoint from a whole one, without loading it."""

import json
import struct
import zipfile
from pathlib import Path
from typing import BinaryIO

from launcher.run.checkpoints.search import files_of

_TENSORFLOW_INDEX_END = bytes.fromhex("57fb808b247547db")
# Smaller files differ in size by their content. Larger ones hold the same tensors each time.
_COMPARABLE_SIZE = 2**16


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
