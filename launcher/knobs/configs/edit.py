"""One change to a config file's copy."""

from pathlib import Path
from typing import NamedTuple


class FileEdit(NamedTuple):
    path: Path
    key: str
    line: int  # tells apart keys that are repeated
    text: str
