"""The words for what happens in a run."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from launcher.gpus.cards import Card
from launcher.gpus.reservation import Reservation
from launcher.model.fidelity import EXACT, MEANINGS
from launcher.model.run import Attempt, Run
from launcher.units import format_duration


def describe_cards(reservation: Reservation, cards: Sequence[Card]) -> str:
    if reservation.no_gpu:
        return f"{reservation.no_gpu} Running on the CPU."
    request = reservation.request
    text = f"Using {', '.join(map(str, cards))}" + (f": {request.reason}." if request.reason else ".")
    hidden = [
        card.id for card in reservation.allowed() if not card.fault and card.id not in {c.id for c in cards}
    ]
    if hidden and not request.by_number:
        text += f" Hidden from the job: GPU {', '.join(hidden)}. Use --gpus all to keep them."
    return text


def describe_settings(settings: Mapping[str, Any]) -> str:
    parts = [f"{name} {value}" for name, value in settings.items() if name not in ("env", "args")]
    parts += [f"{name}={text}" for name, text in settings.get("env", {}).items()]
    parts += [" ".join(settings["args"])] if settings.get("args") else []
    return ", ".join(parts)


def describe_failure(attempt: Attempt) -> str:
    cause = f": {attempt.kind.meaning} ({attempt.kind})" if attempt.kind else ""
    head = f"Attempt {attempt.number} failed after {elapsed(attempt)}, with exit code {attempt.exit_code}"
    return "\n".join([f"{head}{cause}.", *attempt.evidence[:1]])


def elapsed(span: Attempt | Run) -> str:
    end = datetime.fromisoformat(span.ended) if span.ended else datetime.now().astimezone()
    return format_duration(max((end - datetime.fromisoformat(span.started)).total_seconds(), 0))


def summary(run: Run, folder: str | None) -> str:
    count = len(run.attempts)
    settings = describe_settings(run.attempts[-1].settings) if run.attempts else ""
    if run.status == "succeeded":
        head = f"Finished in {elapsed(run)}" + (f", at attempt {count}" if count > 1 else "")
        remedies = " and ".join(dict.fromkeys(each["remedy"] for each in run.attempts[-1].recoveries))
        used = ", ".join(filter(None, [settings, remedies and f"{remedies} applied in place"]))
        untouched = not used and run.fidelity == EXACT
        lines = [f"{head}, with nothing changed." if untouched else f"{head}{used and f', with {used}'}."]
        lines += [] if untouched else [f"Fidelity: {run.fidelity}. {MEANINGS[run.fidelity or EXACT]}"]
    elif run.status == "interrupted" or not count or run.attempts[0].evidence == [run.reason]:
        lines = [run.reason]
    else:
        lines = [f"Gave up after {count} attempt{'s' * (count > 1)}. {run.reason}"]
    lines += run.remarks
    lines += [f"What to try: {run.advice}"] if run.advice else []
    lines += [f"The files of an earlier attempt were copied to {path}" for path in run.protected]
    lines += [f"Logs: {folder}"] if folder and count else []
    return "\n".join(lines)
