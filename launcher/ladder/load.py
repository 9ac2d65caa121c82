"""Finds a ladder by path or name, and reads it with whatever it extends."""

import os
from pathlib import Path

from launcher.encoding import decode, unmarked
from launcher.errors import UserError, did_you_mean
from launcher.ladder.document import parse_document
from launcher.ladder.sections import TOP_KEYS, apply_sections
from launcher.model.ladder import Ladder

MAX_BYTES = 2**20
MAX_EXTENDS = 10
LOCAL_NAMES = ("safe-train.yaml", "safe-train.yml")

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load_ladder(choice: str | None, folder: Path) -> Ladder:
    """`choice` is a path or a preset's name. Without one: the folder's own ladder, else the default."""
    if choice is None:
        local = [name for name in LOCAL_NAMES if (folder / name).exists()]
        if len(local) > 1:
            raise UserError(f"Both {' and '.join(local)} are here. Remove one, or choose with --ladder.")
        return _load(folder / local[0], local[0]) if local else _preset("default")
    return _load(_locate(choice, folder, "--ladder"), choice)


def parse_ladder(text: str, source: str, folder: Path, depth: int = 0) -> Ladder:
    root = parse_document(text, source)
    if root.sequence is not None:
        root.fail("the rungs need a heading. Put a line `ladder:` above them.")
    keys = root.mapping("the ladder file", TOP_KEYS)
    base = Ladder()
    if "extends" in keys:
        node = keys["extends"]
        if depth >= MAX_EXTENDS:
            node.fail(f"`extends` goes round in a circle, or over {MAX_EXTENDS} deep. Remove one of them.")
        name = node.text("`extends`")
        base = _load(_locate(name, folder, node.where), name, depth + 1)
    elif "ladder" not in keys:
        base = _preset("default")
    return apply_sections(base, keys)._replace(source=source)


def _preset(name: str) -> Ladder:
    return _load(PRESETS / f"{name}.yaml", name)


def _locate(choice: str, folder: Path, where: str) -> Path:
    path = folder / choice
    # A file without an extension that shares a preset's name is likelier a program than a ladder.
    if choice in preset_names():
        return PRESETS / f"{choice}.yaml"
    if os.path.exists(path):
        return path
    hint = "Check the path." if path.suffix else did_you_mean(choice, preset_names())
    raise UserError(f"{where}: `{choice}` is neither a file nor a shipped ladder. {hint}")


def _load(path: Path, source: str, depth: int = 0) -> Ladder:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{source}: larger than 1 MiB, so not a ladder. Check the path.")
        text = data.decode() if path.parent == PRESETS else decode(data)[0]
    except OSError as error:
        raise UserError(f"{source}: cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{source}:1: not readable as text. Save it again as UTF-8.") from None
    # Web pages and word processors put no-break spaces where YAML needs plain ones.
    return parse_ladder(unmarked(text).replace("\xa0", " "), source, path.parent, depth)
