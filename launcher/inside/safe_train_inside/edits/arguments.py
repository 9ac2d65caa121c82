"""Changes a value that a shell script passed, before the script reads sys.argv."""

import sys
from typing import Any, Mapping


def rewrite(edit: Mapping[str, Any]) -> None:
    flag, old, new = edit["flag"], edit["old"], edit["new"]
    argv = sys.argv
    for index in range(1, len(argv)):
        if argv[index] == f"{flag}={old}":
            argv[index] = f"{flag}={new}"
        elif argv[index - 1 : index + 1] == [flag, old]:
            argv[index] = new
