"""Signatures: which lines of output mean which kind of failure."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from launcher.model.failure import Kind, Signature, Strength

GAP = " ... "


def comparable(text: str) -> str:
    """Text without the differences that messages show from one version to the next."""
    return text.lower().replace("_", " ")


@cache
def shipped() -> tuple[Signature, ...]:
    # Every run pays for this. The base loader guesses no types, which halves the time.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    # As one document, the files can share their anchors.
    files = sorted(Path(__file__).with_name("signatures").glob("[0-9]*.yaml"))
    source = b"\n".join(file.read_bytes() for file in files)
    return tuple(_from_entry(**entry) for entry in yaml.load(source, loader))


def _from_entry(
    *,
    kind: str,
    strength: str,
    text: Sequence[str],
    unless: Sequence[str] = (),
    raised_by: Sequence[str] = (),
    explains: Sequence[str] = (),
    if_alone: str | None = None,
    **rest: Any,
) -> Signature:
    return Signature(
        kind=Kind(kind),
        strength=Strength(strength),
        phrases=tuple(tuple(comparable(phrase).split(GAP)) for phrase in text),
        unless=tuple(map(comparable, unless)),
        raised_by=tuple(raised_by),
        explains=tuple(explains),
        if_alone=Kind(if_alone) if if_alone else None,
        **rest,
    )


def own_signature(
    name: str, kind: Kind, text: str | None, regex: str | None, strength: Strength, advice: str
) -> Signature:
    """A signature from a ladder. Raises ValueError unless it has one usable pattern."""
    if (text is None) == (regex is None):
        raise ValueError(f"The signature `{name}` needs either `text` or `regex`, and not both.")
    pattern = (text or regex or "").strip()
    if not pattern:
        raise ValueError(f"The signature `{name}` has an empty pattern. Give a part of the error's line.")
    if text is not None and len(pattern.splitlines()) > 1:
        raise ValueError(f"The text of the signature `{name}` has several lines. Give a part of one line.")
    if regex is not None:
        regex = regex.rstrip("\n")
        _check_regex(name, regex)
    phrases = () if text is None else ((comparable(" ".join(pattern.split())),),)
    advice = advice or f"Your signature `{name}` says that {kind.meaning}."
    return Signature(name, kind, strength, advice, phrases, regex, own=True)


def _check_regex(name: str, regex: str) -> None:
    try:
        compiled = re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"The regex of the signature `{name}` is not valid: {error}. Use `text` for plain words."
        ) from None
    unrelated = ("Epoch 1/10", "the quick brown fox, 42")
    if compiled.search("") or all(map(compiled.search, unrelated)):
        raise ValueError(
            f"The regex of the signature `{name}` matches nearly every line. Add words from the error."
        )


def catalogue(own: Sequence[Signature] = (), silenced: Collection[str] = ()) -> tuple[Signature, ...]:
    """The signatures in force, in the order in which a line is tried against them."""
    return (
        *own,
        *(_muted(signature) if signature.name in silenced else signature for signature in shipped()),
    )


def _muted(signature: Signature) -> Signature:
    """It still claims its lines, or a broader signature further down would fire on them instead."""
    name = f"silenced {signature.name}"
    return signature._replace(name=name, kind=Kind.NONE, strength=Strength.NOTICE, explains=(), tells=None)
