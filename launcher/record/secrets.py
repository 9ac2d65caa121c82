"""Keeps tokens and passwords out of records, reports and notifications."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

MASK = "***"
# Replacing a shorter value wherever it appears would garble ordinary text.
_SHORTEST_SOUGHT = 6
# A language model's special tokens, as in --pad-token, are part of the experiment.
_NOT_VOCABULARY = "".join(f"(?<!{word}[-_])" for word in ("pad", "bos", "eos", "unk", "sep", "cls", "mask"))
_SECRET_WORD = (
    rf"{_NOT_VOCABULARY}token|passw(?:or)?d|passphrase|secret|credentials?|webhook(?:[-_]url)?"
    r"|(?<![a-z])(?:(?<!ward[-_])pass|auth|(?<=[-_])pwd)"
    r"|(?:api|access|account|auth|secret|private|license|wandb|comet|openai|hf)[-_.]?key(?:[-_]id)?"
)
_NAME = re.compile(rf"(?:{_SECRET_WORD})$", re.IGNORECASE)
_VALUE = r"""("[^"]*"|'[^']*'|[^\s"']+)"""
# Each has two groups: what introduces a secret, and the secret.
_UNMISTAKABLE = (
    rf"((?<![\w-])--[\w.-]{{0,60}}?(?:{_SECRET_WORD})(?:=| +(?!-)))(?-i:(?![A-Z_]+\]))" + _VALUE,
    r"(://[^\s/:@]*:)([^\s/@]+)(?=@)",
    r"(https?://)([\w-]{20,})(?=@)",
    r"""(\bauthorization["']?: *["']?(?:bearer|basic|token) +)([^\s"']+)""",
    r"(?-i:\b(hf_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|sk-)((?=[\w-]{0,60}[A-Z])[\w-]{30,}))",
)
# Inside one argument, as in `sh -c "train -token abc"`. In a log these would garble "invalid token: ...".
_IN_ARGUMENTS = (
    rf"""((?:{_SECRET_WORD})["']?\s*[=:]\s*){_VALUE}""",
    rf"((?<!\S)--?[\w.-]{{0,60}}?(?:{_SECRET_WORD})\s+)(?!--){_VALUE}",
    *_UNMISTAKABLE,
)
# A text without one of these is spared the patterns, and a healthy run the time to compile them.
_CLUE = re.compile(r"token|pass|secret|cred|hook|auth|pwd|key|@|[\w-]{32}", re.IGNORECASE)


def is_secret(name: str) -> bool:
    return bool(_NAME.search(name))


def mask_command(argv: Sequence[str]) -> list[str]:
    return _mask(argv)[0]


def secret_values(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    values = [*_mask(argv)[1], *(value for name, value in env.items() if is_secret(name))]
    return sorted({value for value in values if len(value) >= _SHORTEST_SOUGHT}, key=len, reverse=True)


def scrub(text: Any, secrets: Sequence[str]) -> Any:
    """Masks the secrets, and what is plainly another, in a text or in every text of a list or mapping."""
    if isinstance(text, dict):
        return {key: scrub(value, secrets) for key, value in text.items()}
    if isinstance(text, list | tuple):
        return [scrub(value, secrets) for value in text]
    if not isinstance(text, str):
        return text
    for secret in secrets:
        text = text.replace(secret, MASK)
    return _mask_within(text, _UNMISTAKABLE)[0]


def _mask(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    masked, values = [], []
    for before, word in zip(["", *argv], argv, strict=False):
        name, equals, value = word.partition("=")
        if re.fullmatch(r"-[\w.-]+", before) and is_secret(before) and not word.startswith("--"):
            word, found = MASK, [word]
        elif equals and " " not in name and is_secret(name):
            word, found = f"{name}={MASK}", [value]
        else:
            word, found = _mask_within(word, _IN_ARGUMENTS)
        masked.append(word)
        values += found
    return masked, values


def _mask_within(text: str, patterns: tuple[str, ...]) -> tuple[str, list[str]]:
    values = []
    for pattern in _compiled(patterns) if _CLUE.search(text) else ():
        values += [match[2].strip("\"'") for match in pattern.finditer(text)]
        text = pattern.sub(rf"\1{MASK}", text)
    return text, values


@cache
def _compiled(patterns: tuple[str, ...]) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
