"""Reads the tone of a line: a job at work, the text that trails an error, or a mere warning."""

import re
from enum import Enum

from launcher.model.failure import Strength


class LineKind(Enum):
    ERROR_TEXT = "a dump, a hint, a native stack or a message of shutting down"
    ORDINARY = "anything else that a job prints"
    PROGRESS = "a report of training"
    RECOVERY = "the job says that it has dealt with the error"


_HEAD = 400
_NATIVE_LOG = r"\.(?:cc|cpp|cu|h|c):\d+(?:\](?! Iteration)|$)"
_BAR = r"^ *\d+/(?:\d+|unknown) (?:[\[━]|- |\d+s)|\d%\||\d ?(?:it/s|s/it|[mu]?s/step)"
_COUNTER = (
    r"\b(?:epoch|step|iter|iteration|batch|update|episode)s?\b['\" :=#\[(]{0,4}\d"
    r"|(?:loss|acc|accuracy)['\"]?[ :=]+-?\d|(?:err|error|mse|mae|reward|score)['\"]?[ :=]+-?\d+\.\d"
)
_RECOVERY = (
    r"\b(?:recovered|attempting to recover|handled|continuing|carrying on|resuming|retrying(?! \(retry)"
    r"|falling back(?! to default alg)|trying (?:again|with|batch|a smaller)"
    r"|skip(?:ping|ped)(?: \w+)? (?:batch|step|sample|iteration)"
    r"|(?:reducing|halving|decreasing|lowering)(?: the)? batch(?:[ _]size)?(?: to| from| and)? \d)"
)
_FAILURE = r"fail|exception|traceback|abort|fatal|terminat|\[\[|^wandb:"
_ERROR_TEXT = (
    r"^ |^[-=*_+|^~#─│╭╰╮╯ ]+$|^[│╭╰|]|^\[\d+\]:$|^\*\*\*|^>>>",  # Indented text, rules and boxes
    r"error|invalid argument|warn|hint",
    r"\boom\b|memory|alloc|cuda|cudnn|nccl|signal|sig[a-z]{3,4}\b|core dumped",
    r"stack|trace\b|0x[0-9a-f]{4}|^frame #|::|^extension modules|^process \S+:$|^root cause|shutting down",
    r"^(?:limit|inuse|maxinuse|\w*reserved|largestfreeblock):|^peak buffers|^bufferassignment",
    r"^node: |^detected at|defined at|successful operations|^input source op|\[op:|arguments received by",
    r"^\w+_function(?: -> \w+)*$|^in (?:\S+\.cc\(|user code)|^in\[\d+\]",
    r"^(?:please|try|consider|see|note|for (?:more|debugging|simplicity)|to (?:see|debug|ignore)|if) ",
    r"^\d\. if |^killing subprocess|^srun:|^slurmstepd|^mpirun|exit(?:ed with)? code",
)
_WARNING = r"(?:[a-z]Warning|WARN(?:ING)?|\b[Ww]arning)\b(?!.*\bERROR:)"
_HEDGE = (
    r"\b(?:if|in case|may|might|can|could(?! not)|would|avoid\w*|prevent\w*|risk|hint|tips?|otherwise"
    r"|no|when you)\b[^:;.]*$|\b(?:hint|tips?|note):|[\"']$"
)
_CODE = r"\braise [\w.]+\(|out_of_memory\w*['\"]? ?(?:=|: (?i:true|false|none|\d))"
_CONSEQUENCE = (
    r"^(?:[\w.]*RuntimeError|Exception|SystemError|ValueError): .*"
    r"(?i:\b(?:train\w*|worker|process|trial|job|run|initiali[sz]ation)\b.{0,20}\b(?:failed|died|crashed)"
    r"|failed to (?:load|create|initiali[sz]e) (?:the )?model|see (?:\w+ ){0,3}above|coordinator stopped"
    r"|with an (?:error|exception) set)"
    r"|^UnboundLocalError|'NoneType' object|non-iterable NoneType|^Exception:$|attribute 'ds_opt_"
    r"|pickle data was truncated|can only join a started|^OSError: \[Errno 22\]|inconsistent between workers"
)


def is_native_log(line: str) -> bool:
    """Whether the line comes from a framework's C++ code rather than from the script."""
    return bool(re.search(_NATIVE_LOG, line[:_HEAD]))


def kind_of_line(line: str) -> LineKind:
    """What is not known as an error's text is ordinary: that is the side that spares a healthy job."""
    if is_native_log(line):
        return LineKind.ERROR_TEXT
    text = line[:_HEAD].lower()
    if re.search(_BAR, text):
        return LineKind.PROGRESS
    if re.search(_RECOVERY, text):
        return LineKind.RECOVERY
    if re.search(_FAILURE, text):
        return LineKind.ERROR_TEXT
    if re.search(_COUNTER, text):
        return LineKind.PROGRESS
    return LineKind.ERROR_TEXT if re.search("|".join(_ERROR_TEXT), text) else LineKind.ORDINARY


def says_recovered(line: str) -> bool:
    return bool(re.search(_RECOVERY, line.lower())) and not is_native_log(line)


def sounds_like_consequence(exception: str) -> bool:
    """Whether it only reports that a step failed, or trips over the result that the step did not return."""
    return bool(re.search(_CONSEQUENCE, exception))


def softened(strength: Strength, line: str, position: int) -> Strength:
    """What is left of a fatal phrase at `position` if the line only warns of it, or gives advice on it."""
    if not strength.fatal:
        return strength
    if re.search(_CODE, line[: position + _HEAD]) and "Error: " not in line:
        return Strength.NOTICE
    # Paddle gives the name of its error as a hint.
    before = "" if line.startswith("[Hint: ") else line[max(0, position - _HEAD) : position]
    if says_recovered(line) or (re.search(_WARNING, before) and "NCCL WARN" not in line):
        return Strength.WARNING
    if re.search(_HEDGE, before.lower()) and not re.search(
        f"{_NATIVE_LOG}|(?i:error|fail|terminate)", before
    ):
        return Strength.NOTICE
    return strength
