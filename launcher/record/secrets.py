"""Keeps tokens and passwords out of records, reports and notifications."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
# Replacing a shorter value wherever it appears would garble ordinary text.
_SHORTEST_SOUGHT = 6
# A language model's special tokens, as in --pad-token, are part of the experiment.
_NOT_VOCABULARY = "".join(f"(?<!{word}[-_])" for word in ("pad", "bos", "eos", "unk", "sep", "cls", "mask"))
_SURE_WORD = (
    r"passw(?:or)?d|passphrase|(?:api|access|auth|hf|hub)[-_.]?token|client[-_]secret"
    r"|(?:api|access|account|auth|secret|private|license|wandb|comet|openai|kaggle|hf)[-_.]?key(?:[-_]?id)?"
)
_SECRET_WORD = (
    rf"{_SURE_WORD}|{_NOT_VOCABULARY}token|secret|credentials?|webhook(?:[-_]url)?"
    r"|(?<![a-z])(?:(?<!ward[-_])pass|auth|(?<=[-_])pwd)"
)
# These name ordinary things too, as in --label-key, so the value must look like a key.
_DOUBTFUL_WORD = rf"{_SECRET_WORD}|key|login|bearer|signature|cookie|(?<![a-z])(?:pat|sas|sig)"
# Long, with a digit, and without the dots of a file's or a layer's name.
_KEY = r"(?!/)(?=[\w+/-]{0,99}\d)[\w+/-]{16,}=*(?![\w+/-]|\.\w)"
_VALUE = r"""(\\"(?:(?!\\").)*\\"|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|["']?[^\s"']+)"""
_QUOTE = r"""\\?["']"""
# Each has two groups: what introduces a secret, and the secret.
_UNMISTAKABLE = (
    # A password may hold `@` and `/`, so it runs to the last `@`. A host's port is none.
    r"(://(?!(?:[\w-]+\.[\w.-]+|localhost):\d+/)[^\s/:]{0,99}:)((?:(?!://)\S){1,500})(?=@(?!sha256:))",
    r"(https?://)([\w-]{20,})(?=@)",
    rf"""([?&](?:amp;)?[\w.-]{{0,40}}?(?:{_DOUBTFUL_WORD})=)([^\s&"']+)""",
    r"(hooks\.slack\.com/\w+/|/api/webhooks/|api\.telegram\.org/bot)([\w/:-]+)",
    rf"((?<![\w-])--[\w.-]{{0,60}}?(?:{_SECRET_WORD})(?:=| +(?!-)|{_QUOTE}, (?!{_QUOTE}-)))"
    r"(?-i:(?![A-Z_]+\]))" + _VALUE,
    rf"""(\b(?:authorization|x-api-key){_QUOTE}?[:,] *b?{_QUOTE}?(?:bearer|basic|token) +)([^\s"']+)""",
    rf"((?:{_SECRET_WORD})(?:{_QUOTE} ?: ?| ?= ?)b?)(?={_QUOTE}){_VALUE}",
    rf"""((?:{_SURE_WORD})(?:=|{_QUOTE}?: ))(?!None\b)([^\s&"']+)""",
    rf"((?:{_DOUBTFUL_WORD})(?:{_QUOTE})?(?: ?[=:,] ?| )(?:{_QUOTE})?)({_KEY})",
    r"(?-i:\b(hf_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|sk-)((?=[\w-]{0,60}[A-Z])[\w-]{30,}))",
    r"(?-i:\b(eyJ)([\w-]{8,}\.[\w-]{8,}\.[\w-]+))",  # a JSON web token
)
# Inside one argument, as in `sh -c "train -token abc"`. In a log these would garble "invalid token: ...".
_IN_ARGUMENTS = (
    *_UNMISTAKABLE,
    rf"""((?:{_SECRET_WORD})["']?\s*[=:]\s*)(?!\*\*\*){_VALUE}""",
    rf"((?<!\S)(?:--?[\w.-]{{0,60}}?(?:{_SECRET_WORD})|[\w.]{{0,60}}?(?:{_SURE_WORD}))\s+)(?!--){_VALUE}",
)
# A text without one of these is spared the patterns, and a healthy run the time to compile them.
_CLUE = re.compile(
    r"token|pass|secret|cred|hook|auth|pwd|key|login|bearer|cookie|(?:pat|sas|sig)\b|signature|@|eyJ|[\w-]{32}",
    re.IGNORECASE,
)


def is_secret(name: str, value: str = "") -> bool:
    return _ends_in(_SECRET_WORD, name) or bool(
        value and _ends_in("key|login|bearer|cookie|_pat|_sas", name) and re.fullmatch(_KEY, value)
    )


def mask_command(argv: Sequence[str]) -> list[str]:
    return _mask(argv)[0]


def secret_values(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    values = [*_mask(argv)[1], *(value for name, value in env.items() if is_secret(name, value))]
    for url in (value for value in env.values() if "://" in value and ("@" in value or "?" in value)):
        values += _mask_within(url, _UNMISTAKABLE)[1]
    forms = {form for value in values for form in _spellings(value) if len(form) >= _SHORTEST_SOUGHT}
    return sorted(forms, key=len, reverse=True)


def scrub(text: Any, secrets: Sequence[str]) -> Any:
    """Masks the secrets, and what is plainly another, in a text or in every text of a list or mapping."""
    if isinstance(text, dict):
        if isinstance(text.get("arguments"), list):  # of a process that the job started
            text = {**text, "arguments": mask_command([*map(str, text["arguments"])])}
        return {
            name: MASK if isinstance(value, str) and is_secret(str(name), value) else scrub(value, secrets)
            for name, value in text.items()
        }
    if isinstance(text, list | tuple):
        return [scrub(value, secrets) for value in text]
    if not isinstance(text, str):
        return text
    for secret in secrets:
        text = text.replace(secret, MASK)
    # The job, or a library of its, may have cut a key short.
    if secrets and (keys := " ".join(each for each in secrets if re.fullmatch(_KEY, each))):
        text = re.sub(r"[\w+/-]{8,}", lambda word: MASK if word[0] in keys else word[0], text)
    return _mask_within(text, _UNMISTAKABLE)[0]


def _ends_in(words: str, name: str) -> bool:
    return bool(re.search(rf"(?:{words})$", name, re.IGNORECASE))


def _spellings(value: str) -> Iterator[str]:
    """As an error may quote it: by line, with its spaces evened out, in Python's quotes, or in a URL."""
    yield from (value, repr(value)[1:-1], unquote(value), quote(value, safe="", errors="replace"))
    yield from (" ".join(line.split()) for line in value.splitlines())


def _mask(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    masked, values = [], []
    for before, word in zip(["", *argv], argv, strict=False):
        name, equals, value = word.partition("=")
        if _is_value_of_secret(before, word):
            word, found = MASK, [word]
        elif equals and re.fullmatch(r"[^\s?]+", name) and is_secret(name, value):
            word, found = f"{name}={MASK}", [value]
        else:
            word, found = _mask_within(word, _IN_ARGUMENTS)
        masked.append(word)
        values += found
    return masked, values


def _is_value_of_secret(before: str, word: str) -> bool:
    if word.startswith("--") or not re.fullmatch(r"[\w.+-]+", before) or not is_secret(before, word):
        return False
    # Without a dash, `token` may be the value of the flag before it, as in `--level token data.txt`.
    return (
        before.startswith("-")
        or not before.isalpha()
        or _ends_in(_SURE_WORD, before)
        or bool(re.fullmatch(_KEY, word))
    )


def _mask_within(text: str, patterns: tuple[str, ...]) -> tuple[str, list[str]]:
    values = []
    for pattern in _compiled(patterns) if _CLUE.search(text) else ():
        values += [match[2].strip("\"'") for match in pattern.finditer(text) if match[2] != MASK]
        text = pattern.sub(rf"\1{MASK}", text)
    return text, values


@cache
def _compiled(patterns: tuple[str, ...]) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
