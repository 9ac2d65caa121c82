"""The words for what happens in a run."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from launcher.decision.pace import describe_pace
from launcher.gpus.cards import Card
from launcher.gpus.reservation import Reservation
from launcher.model.failure import Kind
from launcher.model.fidelity import EXACT, MEANINGS
from launcher.model.run import Attempt, Pace, Run, seconds_between
from launcher.remedies.batch_effects import failing_line
from launcher.remedies.table import remedy
from launcher.units import count, format_duration, format_size

_MOST_LINES, _ADVICE_LINES = 8, 4
_CENTURY = 100 * 365 * 86400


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
    knobs = {name: value for name, value in settings.items() if name not in ("env", "args")}
    parts = [name if value is True else f"{name} {value}" for name, value in knobs.items()]
    parts += [f"{name}={text}" for name, text in settings.get("env", {}).items()]
    parts += [" ".join(settings["args"])] if settings.get("args") else []
    return ", ".join(parts)


def describe_start(number: int, changes: Sequence[str]) -> str:
    """Each change begins with its knob's name."""
    plain = [f"{words} ({each})" if (words := remedy(each.split()[0]).words) else each for each in changes]
    return f"Attempt {number}: {'; '.join(plain) or 'the same settings'}."


def describe_failure(attempt: Attempt) -> str:
    cause = f": {attempt.kind.meaning}" if attempt.kind else ""
    head = f"Attempt {attempt.number} failed after {elapsed(attempt)}, with exit code {attempt.exit_code}"
    return "\n".join([f"{head}{cause}.", *attempt.evidence[:1]])


def describe_slowness(pace: Pace) -> str:
    """How slow the job is, and when it should end."""
    if pace.left is None:
        return f"{describe_pace(pace)} Its length is not known."
    end = datetime.fromtimestamp(pace.measured + min(pace.left, _CENTURY))
    ends = (
        f"should end on {end:%a} {end.day} {end:%b at %H:%M}"
        if pace.goes_on
        else f"would take {format_duration(pace.left)} more"
    )
    return f"{describe_pace(pace)} It {ends}."


def elapsed(span: Attempt | Run) -> str:
    return format_duration(seconds_between(span.started, span.ended))


def summary(run: Run, folder: str | None) -> str:
    """At most eight lines. The remarks come most urgent first, and `show` has those that are left out."""
    attempts, tail = run.attempts, []
    failures = [each for each in attempts if each.kind not in (None, Kind.NONE) and each.ended_by != "slow"]
    if run.status == "succeeded":  # what it was rescued from, and not a retry's false start
        failures = [each for each in failures if each.kind and each.kind.retryable] or failures
    failure = failures[-1] if failures else None
    if run.status == "succeeded":
        knobs = attempts[-1].position.knobs
        changed = {
            name: value
            for name, value in attempts[-1].settings.items()
            if name not in knobs or remedy(name).bound
        }
        used = describe_settings({name.replace("_", " "): value for name, value in changed.items()})
        untouched = run.fidelity == EXACT and not (attempts[-1].settings or attempts[-1].recoveries)
        used = "nothing changed" if untouched else used
        head = [
            f"Finished in {elapsed(run)}"
            + f", at attempt {len(attempts)}" * bool(attempts[1:])
            + f", with {used}" * bool(used)
            + "."
        ]
        head += [_cause(failure)] if failure else [_rescue(each) for each in attempts[-1].recoveries[:1]]
        head += [] if untouched else [f"Result: {run.fidelity}. {MEANINGS[run.fidelity or EXACT]}"]
    elif run.status == "interrupted" or not failure or attempts[0].evidence == [run.reason]:
        head = [run.reason]
    else:
        head = [f"Gave up after {count(len(attempts), 'attempt')}. {run.reason}", _cause(failure)]
    tail += f"What to try: {run.advice}".splitlines()[:_ADVICE_LINES] if run.advice else []
    tail += [f"More: safe-train show {run.id}. Logs: {folder}"] if folder and attempts else []
    copies = [f"Files of an earlier attempt were copied to {path}" for path in run.protected[:1]]
    middle = [" ".join(text.split()) for text in [*run.remarks, *copies]]
    return "\n".join([*head, *middle[: _MOST_LINES - len(head) - len(tail)], *tail])


def _cause(attempt: Attempt) -> str:
    figures, place = attempt.figures, f", at {line}" if (line := failing_line(attempt)) else ""
    if attempt.kind not in (Kind.GPU_OOM, Kind.HOST_OOM) or attempt.outlook:
        error = attempt.evidence[0] if attempt.evidence else f"exit code {attempt.exit_code}"
        return f"The error{place}: {error}"
    memory = "GPU memory" if attempt.kind is Kind.GPU_OOM else "the machine's own memory"
    size = f": it asked for {format_size(figures.requested)}" if figures.requested else ""
    if size and figures.in_use is not None and figures.limit:
        size += f", with {format_size(figures.in_use)} of {format_size(figures.limit)} in use"
    return f"It ran out of {memory}{during(attempt.phase)}{place}{size}."


def _rescue(first: Mapping[str, Any]) -> str:
    step = f", at step {first['step'] + 1:,}" if isinstance(first["step"], int) else ""
    return f"It ran out of GPU memory{during(first['phase'])}{step}, and was rescued with no restart."


def during(phase: str | None) -> str:
    return f" during {phase}" if phase else ""
