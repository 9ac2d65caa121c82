"""Tells a job that is working again from the text that trails an error."""

import re
from enum import Enum


class Tone(Enum):
    ERROR_TEXT = "a dump, a hint, a native stack or a message of shutting down"
    ORDINARY = "anything else that a job prints"
    PROGRESS = "a report of training"


_BAR = r"\s*\d+/(?:\d+|Unknown) (?:[\[━]|- |\d+s)|.{0,200}?(?:\d%\||\d ?(?:it/s|s/it|[mu]?s/step))"
_COUNTER = r"\b(?:epoch|step|iter|iteration|batch|update|episode)s?\b[ :=#\[(]{0,4}\d|(?:loss|acc|accuracy)['\"]?[ :=]+\d"
_RECOVERY = (
    r"\b(?:recovered|retrying|skipping (?:this )?batch|continuing|resuming|falling back|trying again)\b"
)
_NATIVE_LOG = r"\.(?:cc|cpp|cu|h|c):\d+\]"
_ERROR_WORDS = (
    r"(?<![_a-z])error|[a-z]error\b|exception|fail|fatal|abort|warn|traceback|stack|hint|terminat|signal|cuda|nccl|oom\b"
    r"|out of memory|allocat|0x[0-9a-f]{4}"
)


def tone(line: str) -> Tone:
    """What is not known to be an error's text is ordinary: that is the side that spares a healthy job."""
    if re.search(_NATIVE_LOG, line):
        return Tone.ERROR_TEXT
    if re.match(_BAR, line):
        return Tone.PROGRESS
    text = line.lower()
    if re.search(_RECOVERY, text):
        return Tone.ORDINARY
    if re.search(_ERROR_WORDS, text):
        return Tone.ERROR_TEXT
    if re.search(_COUNTER, text):
        return Tone.PROGRESS
    return Tone.ERROR_TEXT if line.startswith(" ") else Tone.ORDINARY
