"""How a new value is written where text needs quotes."""

import json
import re
from collections.abc import Mapping

from launcher.settings.configs.tree import Scalar

_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_NUMBERS = re.compile(rf"{_NUMBER}|\[ *{_NUMBER}(?: *, *{_NUMBER})* *\]", re.ASCII)

SWITCHES = {"true": "true", "false": "false"}
PYTHON_WORDS = {"true": "True", "false": "False", "null": "None", "none": "None"}


def literal(text: str, old: Scalar, words: Mapping[str, str]) -> str:
    """What was in quotes stays text. `words` spells the format's own true, false and null."""
    if not old.quote and _NUMBERS.fullmatch(text):
        return text
    if not old.quote and text.lower() in words:
        return words[text.lower()]
    if old.quote == "'" and text.isprintable() and not {"'", "\\"} & set(text):
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False)
