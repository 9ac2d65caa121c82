"""Facts about this machine and this process."""

import os
import time
from contextlib import suppress
from pathlib import Path

_READER_PATIENCE = 1


def state_folder() -> Path:
    """Windows keeps other users out of LOCALAPPDATA, and of all that is made in it."""
    local = os.environ.get("LOCALAPPDATA") or Path(os.path.expanduser("~"), "AppData", "Local")
    return Path(local, "safe-train")


def replace_file(draft: Path, path: Path) -> None:
    """Windows will not rename over a file that is open, be it in a reader or a virus scanner."""
    give_up = time.monotonic() + _READER_PATIENCE
    while time.monotonic() < give_up:
        with suppress(PermissionError):
            os.replace(draft, path)
            return
        time.sleep(0.01)
    # The reader is staying. One write that blanks the old text's end is as near to whole as can be had.
    data = draft.read_bytes()
    with path.open("r+b" if path.exists() else "wb") as file:
        file.write(data.ljust(os.fstat(file.fileno()).st_size))
        file.truncate(len(data))
    with suppress(OSError):
        draft.unlink()
