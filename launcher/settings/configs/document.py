"""A config file as it is on disk: its format, its encoding and its lines."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType

from launcher.command.files import read_bytes
from launcher.encoding import decode, unmarked
from launcher.settings.configs.formats import (
    gin_text,
    ini_text,
    json_text,
    protobuf_text,
    python_text,
    toml_text,
    yaml_text,
)
from launcher.settings.configs.place import shown
from launcher.settings.configs.tree import Leaf, Unreadable, leaves

# A suffix that several formats share lists them from the strictest on.
_FORMATS: dict[str, tuple[ModuleType, ...]] = {
    **dict.fromkeys((".json", ".jsonc", ".json5"), (json_text,)),
    **dict.fromkeys((".yaml", ".yml"), (yaml_text,)),
    **dict.fromkeys((".pbtxt", ".prototxt", ".textproto", ".txtpb"), (protobuf_text,)),
    **dict.fromkeys((".cfg", ".conf", ".config"), (json_text, protobuf_text, yaml_text, ini_text)),
    ".toml": (toml_text,),
    ".ini": (ini_text,),
    ".gin": (gin_text,),
    ".py": (python_text,),
}
_ANY_FORMAT = _FORMATS[".cfg"]


def is_config(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    encoding: str = "utf-8"
    mark: bytes = b""  # the byte order mark

    @classmethod
    def load(cls, path: Path) -> "Document":
        try:
            data = read_bytes(path)
            text, encoding = decode(data)
        except OSError as error:
            raise Unreadable(f"{shown(path)}: cannot be read ({error.strerror})") from None
        except ValueError:
            raise Unreadable(f"{shown(path)}: not readable as text") from None
        text = unmarked(text)
        if data.startswith(codecs.BOM_UTF16_BE):  # Python would write the copy in the other byte order
            encoding = "utf-16-be"
        return cls(path, text, encoding, data[: len(data) - len(text.encode(encoding))])

    @cached_property
    def parsed(self) -> tuple[ModuleType, list[Leaf]]:
        """The format, and the values in the order of the file."""
        *doubtful, last = _FORMATS.get(self.path.suffix.lower(), _ANY_FORMAT)
        for form in doubtful:
            try:
                found = self._leaves(form)
            except Unreadable:
                continue
            # To the stricter formats `[net]` is a list or a field, and `a = b: c` a key.
            if found and not any(re.match(r"$|\[|\d+$|.*=", leaf.key) for leaf in found):
                return form, found
        return last, self._leaves(last)

    def line(self, offset: int) -> int:
        return bisect_right(self._line_ends, offset) + 1

    @contextmanager
    def naming_the_place(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            line = "" if error.at is None else f":{self.line(error.at)}"
            raise Unreadable(f"{shown(self.path)}{line}: {error}") from None
        except RecursionError:
            raise Unreadable(f"{shown(self.path)}: nested too deep") from None
        except ValueError:  # such as a number with more digits than Python will print
            raise Unreadable(f"{shown(self.path)}: holds a value that cannot be read") from None

    def _leaves(self, form: ModuleType) -> list[Leaf]:
        with self.naming_the_place():
            return list(leaves(form.parse(self.text)))

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.end() for found in re.finditer(r"\r\n?|\n", self.text)]
