"""Keeps tokens and passwords out of records, reports and notifications."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

MASK = "***"
# Replacing a shorter value wherever it appears would garble ordinary text.
_SHORTEST_SOUGHT = 6
_SECRET_WORD = (
    r"token|passw(?:or)?d|passphrase|secret|credentials?|(?<![a-z])(?:pass|auth|(?<=[-_])pwd)"
    r"|(?:api|access|secret|private|wandb|license)[-_.]?key(?:[-_]id)?"
)
_NAME = re.compile(rf"(?:{_SECRET_WORD})$", re.IGNORECASE)
_VALUE = r"""("[^"]*"|'[^']*'|[^\s"']+)"""
# Inside one argument, as in `sh -c "train --token abc"` or a URL.
_EMBEDDED = [
    re.compile(rf"""((?:{_SECRET_WORD})["']?\s*[=:]\s*){_VALUE}""", re.IGNORECASE),
    re.compile(rf"((?<!\S)--?[\w.-]{{0,60}}?(?:{_SECRET_WORD})\s+)(?!--){_VALUE}", re.IGNORECASE),
    re.compile(r"(://[^\s/:@]*:)([^\s/@]+)(?=@)"),
]


def is_secret(name: str) -> bool:
    return bool(_NAME.search(name))


def mask_command(argv: Sequence[str]) -> list[str]:
    return _mask(argv)[0]


def secret_values(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    values = [*_mask(argv)[1], *(value for name, value in env.items() if is_secret(name))]
    return sorted({value for value in values if len(value) >= _SHORTEST_SOUGHT}, key=len, reverse=True)


def scrub(text: Any, secrets: Sequence[str]) -> Any:
    """Masks the secrets in a text, or in every text of a list or mapping."""
    if isinstance(text, dict):
        return {key: scrub(value, secrets) for key, value in text.items()}
    if isinstance(text, list | tuple):
        return [scrub(value, secrets) for value in text]
    for secret in secrets if isinstance(text, str) else ():
        text = text.replace(secret, MASK)
    return text


def _mask(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    masked, values = [], []
    for before, word in zip(["", *argv], argv, strict=False):
        name, equals, value = word.partition("=")
        if re.fullmatch(r"-[\w.-]+", before) and is_secret(before) and not word.startswith("--"):
            values.append(word)
            word = MASK
        elif equals and " " not in name and is_secret(name):
            values.append(value)
            word = f"{name}={MASK}"
        else:
            for pattern in _EMBEDDED:
                values += [match[2].strip("\"'") for match in pattern.finditer(word)]
                word = pattern.sub(rf"\1{MASK}", word)
        masked.append(word)
    return masked, values
