"""One change to a config file's copy."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class FileEdit:
    path: Path
    key: str
    line: int  # tells apart keys that are repeated
    text: str
