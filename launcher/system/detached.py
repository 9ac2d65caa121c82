"""Starts another process of safe-train itself, beyond the reach of this terminal."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any


def own_command(module: str = "launcher.cli.main") -> list[str]:
    """Calls a module's `main` with the packages that we have, whatever the folder and PYTHONPATH hold."""
    # As a rule the first entry is only the folder that we were started from.
    ours = sys.path if sys.flags.isolated or getattr(sys.flags, "safe_path", False) else sys.path[1:]
    paths = [*dict.fromkeys([*map(os.path.abspath, ours), str(Path(__file__).parents[2])])]
    # Double quotes keep a batch script readable.
    listing = json.dumps(paths) if all(map(str.isascii, paths)) else ascii(paths)
    code = f"import sys; sys.path[:] = {listing}; from {module} import main; main()"
    # Its output goes to our own logs, where Windows would use a code page that lacks most letters.
    return [sys.executable, "-I", *(["-X", "utf8"] if sys.platform == "win32" else []), "-c", code]


def start_detached(argv: Sequence[str], **popen: Any) -> "subprocess.Popen[bytes]":
    """Neither Ctrl-C nor the closing of the terminal reaches it."""
    if sys.platform == "win32":
        from launcher.system.windows.streams import UNICODE_OUTPUT

        popen["env"] = {**UNICODE_OUTPUT, **(popen.get("env") or os.environ)}
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        # An ssh session ends its whole job object. Not every job object lets a process leave.
        with suppress(PermissionError):
            return subprocess.Popen(argv, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **popen)
        return subprocess.Popen(argv, creationflags=flags, **popen)
    return subprocess.Popen(argv, start_new_session=True, **popen)
