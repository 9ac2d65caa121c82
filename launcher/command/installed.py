"""Finds programs and modules in the job's environment, without starting its Python."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from launcher.command.files import is_file, read_start, resolved

_MOST_PATH_FILES = 100
# What pip, uv and conda write. On Windows it is the tail of an .exe.
_CONSOLE_SCRIPT = re.compile(rb"\nfrom ([\w.]+) import (\w+)\s+if __name__.{0,400}sys\.exit\(\2\b", re.DOTALL)


def which(word: str, folder: Path, env: Mapping[str, str]) -> Path | None:
    """The project's own .venv comes last, for `uv run` and its like."""
    if os.path.dirname(word):
        places = [folder]
    else:
        places = [folder / entry for entry in env.get("PATH", os.defpath).split(os.pathsep) if entry]
        places += [folder / ".venv" / "bin", folder / ".venv" / "Scripts"]
    paths = (resolved(place, word + suffix) for place in places for suffix in ("", ".exe"))
    return next((path for path in paths if is_file(path) and os.access(path, os.X_OK)), None)


def console_entry(path: Path) -> tuple[str, str] | None:
    """The module and the function, if it is a console script."""
    start = read_start(path, 2**18 if path.suffix == ".exe" else 2**10)
    found = (
        _CONSOLE_SCRIPT.search(start) if start.startswith((b"#!", b"MZ")) and path.suffix != ".py" else None
    )
    return (found[1].decode(), found[2].decode()) if found else None


def site_folders(program: Path | None) -> list[Path]:
    """Where the environment that holds `program` keeps its packages, editable ones included."""
    if program is None:
        return []
    shebang = re.match(rb"#!(/[^\s\0]+)", read_start(program, 300))
    programs = [
        program,
        Path(os.path.realpath(program)),
        *([Path(os.fsdecode(shebang[1]))] if shebang else []),
    ]
    prefixes = dict.fromkeys(prefix for each in programs for prefix in (each.parent.parent, each.parent))
    patterns = ("lib/python3*/site-packages", "Lib/site-packages")
    sites = [site for prefix in prefixes for pattern in patterns for site in sorted(prefix.glob(pattern))]
    return [*sites, *(folder for site in sites for folder in _editable(site))]


def find_module(root: Path, parts: Sequence[str]) -> Path | None:
    if not all(re.fullmatch(r"[\w-]+", part) for part in parts):
        return None
    base = root.joinpath(*parts)
    paths = [base / "__init__.py", *([base.with_name(f"{base.name}.py")] if parts else [])]
    return next(filter(is_file, paths), None)


def _editable(site: Path) -> list[Path]:
    folders = []
    for path in sorted(site.glob("*.pth"))[:_MOST_PATH_FILES]:
        lines = read_start(path).decode(errors="replace").splitlines()
        folders += [site / line for line in lines if line and not line.startswith(("#", "import"))]
    for path in sorted(site.glob("__editable__*finder.py"))[:_MOST_PATH_FILES]:
        mapping = re.search(r"^MAPPING.*", read_start(path).decode(errors="replace"), re.MULTILINE)
        folders += [Path(each).parent for each in re.findall(r": '([^']+)'", mapping[0] if mapping else "")]
    return folders
