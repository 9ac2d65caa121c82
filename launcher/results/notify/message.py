"""What a notification says. Quoted text is masked, short and on one line."""

import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass

from launcher.model.run import Run
from launcher.record.secrets import scrub
from launcher.results.history.summary import summarize
from launcher.results.report.words import LABELS, cost, fidelity_meaning, one_line, short_command, slowness
from launcher.run.narration import describe_settings
from launcher.units import format_duration

_EVENTS = {"succeeded": "success", "failed": "failure", "running": "rescue"}
_LONGEST_TITLE = 150
_LONGEST_LINE = 400
# Chat services would ring a whole team for these. A space of no width after the sign stops that.
_MENTION = re.compile(r"(@(?=(?:everyone|here|channel|all|room)\b)|<(?=[@!]))")


@dataclass(frozen=True)
class Message:
    event: str
    title: str
    text: str


def compose(run: Run, secrets: Sequence[str]) -> Message | None:
    """None for a run that was stopped. One that still runs has news of its pace."""
    if run.status not in _EVENTS or (
        run.status == "running" and not (run.attempts and run.attempts[-1].pace)
    ):
        return None
    brief = summarize(run, time.time())
    command = scrub(run.command, secrets)
    facts = [
        # A service cuts a long message at its end, so what matters most comes first.
        ("What to try", run.advice),
        ("Pace", slowness(brief)),
        ("Stopped", run.reason),
        ("Fidelity", fidelity_meaning(brief)),
        ("More", f"safe-train show {run.id}"),
        ("Command", shlex.join(command)),
        ("Where", f"{run.host}, in {run.folder}"),
        ("Took", ", ".join(filter(None, [format_duration(brief.seconds), cost(brief)]))),
        ("Cause", "; ".join(kind.meaning for kind in dict.fromkeys(brief.causes))),
        ("Settings", describe_settings(scrub(brief.settings, secrets))),
        ("Rescued in place", ", ".join(dict.fromkeys(each["remedy"] for each in brief.recoveries))),
        *(("Log", line) for line in brief.evidence[:3] if run.status == "failed"),
        *(("Note", remark) for remark in run.remarks[:5]),
    ]
    lines = [_plain(f"{label}: {text}", secrets, _LONGEST_LINE) for label, text in facts if text]
    title = _plain(f"{LABELS[brief.outcome]}: {short_command(command)}", secrets, _LONGEST_TITLE)
    event = "rescue" if brief.outcome in ("rescued", "changed") else _EVENTS[run.status]
    return Message(event, title, "\n".join(lines))


def _plain(text: str, secrets: Sequence[str], longest: int) -> str:
    return _MENTION.sub("\\1\u200b", one_line(scrub(text, secrets), longest))
