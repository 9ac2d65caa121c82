"""Where the copy of a config file lies, how it goes away, and what is kept if the job writes to either."""

import glob
import os
import platform
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count, islice
from pathlib import Path

import psutil

from launcher.settings.configs.place import shown

_PREFIX = ".safe-train-"
# No attempt lasts this long, so a copy of this age is stale whichever machine made it.
_STALE_SECONDS = 90 * 86400
_MIRRORED_FOLDERS = 4
_MOST_LINKS = 5000


def write_beside(original: Path, data: bytes, cleanup: ExitStack) -> Path:
    """A hidden file whose name ends like the original's. Raises OSError if the folder refuses."""
    _remove_stale(original)
    copy = original.with_name(f"{_PREFIX}{_machine()}-{os.getpid()}-{os.urandom(3).hex()}-{original.name}")
    cleanup.callback(_remove, copy)
    _write(copy, data, original)
    return copy


def write_elsewhere(original: Path, data: bytes, spare_folder: Path | None, cleanup: ExitStack) -> Path:
    """A file of the original's name, among links to its neighbours so that relative includes work."""
    try:
        root = tempfile.mkdtemp(prefix="safe-train-config-", dir=spare_folder)
    except OSError:
        root = tempfile.mkdtemp(prefix="safe-train-config-")
    cleanup.callback(shutil.rmtree, root, ignore_errors=True)  # it removes links, and never follows them
    folders = list(original.parent.resolve().joinpath(original.name).parents)[:_MIRRORED_FOLDERS]
    copy = Path(root, folders[0].relative_to(folders[-1]), original.name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    _write(copy, data, original)
    for folder, mirror in zip(folders, copy.parents, strict=False):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _MOST_LINKS):
                with suppress(OSError):
                    (mirror / entry.name).symlink_to(entry.path, entry.is_dir())
    return copy


def _write(copy: Path, data: bytes, original: Path) -> None:
    # A config may hold a token, so the copy is open to no more people than the original.
    mode = original.stat().st_mode & 0o666 | 0o600
    with open(copy, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
        file.write(data)


def _remove(copy: Path) -> None:
    with suppress(OSError):
        copy.unlink(missing_ok=True)
        for compiled in copy.parent.glob(f"__pycache__/{glob.escape(copy.stem)}.*.pyc"):
            compiled.unlink()


def _remove_stale(original: Path) -> None:
    """Only copies of this very file, so never an output that a job named after one."""
    ours = re.compile(
        rf"{re.escape(_PREFIX)}([0-9a-f]{{8}})-(\d{{1,9}})-[0-9a-f]{{6}}-{re.escape(original.name)}"
    )
    with suppress(OSError):
        for name in os.listdir(original.parent):
            if found := ours.fullmatch(name):
                path = original.with_name(name)
                orphan = found[1] == _machine() and not psutil.pid_exists(int(found[2]))
                if orphan or time.time() - path.lstat().st_mtime > _STALE_SECONDS:
                    _remove(path)


def _machine() -> str:
    """Stands for the place where our process id means something: a host, or a container on it."""
    name = platform.node()
    with suppress(OSError):
        name += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def keep_original(
    original: Path, copy: Path, keep: Path, remark: Callable[[str], None], cleanup: ExitStack
) -> None:
    """The original is saved at once, since we may not live to see the attempt's end."""
    with suppress(OSError):
        keep.mkdir(exist_ok=True)
        saved = Path(shutil.copy2(original, _free_name(keep, original.name)))
        cleanup.callback(_review, original, saved, copy, copy.read_bytes(), remark)


def _review(original: Path, saved: Path, copy: Path, given: bytes, remark: Callable[[str], None]) -> None:
    with suppress(OSError):
        if copy.is_file() and copy.read_bytes() != given:
            written = shutil.copy2(copy, _free_name(saved.parent, f"written-{original.name}"))
            remark(f"The job wrote to its copy of {shown(original)}. What it wrote is in {written}")
        if original.is_file() and original.read_bytes() == saved.read_bytes():
            saved.unlink()
            saved.parent.rmdir()
        else:
            remark(f"{shown(original)} was written to during the run. Your original is in {saved}")


def _free_name(folder: Path, name: str) -> Path:
    names = (folder / (f"{number}-{name}" if number else name) for number in count())
    return next(path for path in names if not path.exists())
