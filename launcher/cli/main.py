"""The entry point."""

import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.system import is_broken_pipe, prepare_terminal
from launcher.system.console import tell


def main() -> NoReturn:
    _open_standard_streams()
    try:
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except UserError as error:
        tell(str(error), "bad")
        code = error.exit_code
    except KeyboardInterrupt:
        code = 130
    except Exception as error:
        code = _report(error)
    with suppress(OSError):
        sys.stderr.flush()
    # Python's own shutdown is slow, and would wait on a stalled terminal.
    os._exit(code - 2**32 if code >= 2**31 else code)  # a Windows status does not fit a C int


def _report(error: Exception) -> int:
    if is_broken_pipe(error):  # a listing piped into `head`
        return 141
    traceback.print_exc()
    print("safe-train: this is a bug in safe-train itself. Please report the above.", file=sys.stderr)
    return LAUNCHER_ERROR


def _dispatch(args: list[str]) -> int:
    from launcher.cli.app import invoke

    prepare_terminal()
    split = args.index("--") if "--" in args else len(args)
    return invoke(args[:split], args[split + 1 :])


def _open_standard_streams() -> None:
    """If one is closed, the next file that we open would take its place."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or open(1, "w", encoding="utf-8")  # noqa: SIM115
    sys.stderr = sys.stderr or open(2, "w", encoding="utf-8")  # noqa: SIM115
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
