"""A run in brief: how it ended, and at what cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from launcher.inside.safe_train_inside.protocol import FIDELITIES
from launcher.model.failure import Kind
from launcher.model.fidelity import NEUTRAL_VARIABLES
from launcher.model.ladder import ACCUMULATION
from launcher.model.run import moment
from launcher.remedies.table import remedy

# `changed` finished too, but as another experiment than the one typed.
Outcome = Literal["finished", "rescued", "changed", "failed", "interrupted", "running", "waiting"]

_KINDS: dict[str, Kind] = {kind.value: kind for kind in Kind if kind is not Kind.NONE}
_OUTCOMES: dict[str, Outcome] = {
    "succeeded": "finished",
    "failed": "failed",
    "interrupted": "interrupted",
    "running": "running",
}


@dataclass
class Summary:
    """`runs --json` prints these fields."""

    id: str
    status: str
    outcome: Outcome
    exit_code: int | None
    command: list[str]
    folder: str
    host: str
    slurm_job: str | None
    gpus: list[str]  # those of the last attempt, as are the settings and the evidence
    started: str
    ended: str | None
    seconds: float
    seconds_lost: float  # in attempts that failed
    seconds_waiting: float  # outside any attempt
    attempts: int
    causes: list[Kind]  # of the attempts that failed
    settings: dict[str, Any]
    effective_batch_kept: bool
    fidelity: str
    experiment_changed: bool
    recoveries: list[dict[str, Any]]  # the remedies that the last attempt applied in place
    evidence: list[str]
    reason: str
    advice: str
    phase: str | None  # where the last attempt that failed did so
    pace: dict[str, Any] | None = None  # of the last attempt, if it used the host's memory on every step
    code: dict[str, int | None] = field(default_factory=dict)
    job: int | None = None  # these are for a job of the queue
    name: str = ""
    sweep: int | None = None
    values: dict[str, str] = field(default_factory=dict)


def summarize(record: Mapping[str, Any], now: float) -> Summary:
    """Takes the record's JSON, since building a `Run` is too slow for thousands of them."""
    attempts = record["attempts"]
    end = moment(record["ended"]) if record["ended"] else now
    causes, lost, worked, phase = [], 0.0, 0.0, None
    for attempt in attempts:
        seconds = max((moment(attempt["ended"]) if attempt["ended"] else end) - moment(attempt["started"]), 0)
        worked += seconds
        if attempt["kind"] in _KINDS:
            causes.append(_KINDS[attempt["kind"]])
            lost += seconds
            phase = attempt.get("phase")
    last: Mapping[str, Any] = attempts[-1] if attempts else {"settings": {}, "gpus": [], "evidence": []}
    fidelity, recoveries = record.get("fidelity"), last.get("recoveries", [])
    if fidelity is None:
        fidelity = _fidelity_by_settings(record, last["settings"])
    elif fidelity not in FIDELITIES:
        raise ValueError("it is damaged")
    if recoveries and not all(isinstance(each["remedy"], str) and "value" in each for each in recoveries):
        raise ValueError("it is damaged")
    changed = fidelity == "changed"
    outcome = _OUTCOMES[record["status"]]
    if outcome == "finished":
        # Settings with no failure before them were remembered from an earlier rescue.
        helped = causes or recoveries or last["settings"]
        outcome = "changed" if changed else "rescued" if helped else "finished"
    elif outcome == "running" and (not attempts or last["ended"]):
        outcome = "waiting"
    total = max(end - moment(record["started"]), 0)
    return Summary(
        id=record["id"],
        status=record["status"],
        outcome=outcome,
        exit_code=record["exit_code"],
        command=record["command"],
        folder=record["folder"],
        host=record["host"],
        slurm_job=record["slurm_job"],
        gpus=last["gpus"],
        started=record["started"],
        ended=record["ended"],
        seconds=total,
        seconds_lost=lost,
        seconds_waiting=max(total - worked, 0),
        attempts=len(attempts),
        causes=causes,
        settings=last["settings"],
        effective_batch_kept=record["effective_batch_kept"],
        fidelity=fidelity,
        experiment_changed=changed,
        recoveries=recoveries,
        evidence=last["evidence"],
        reason=record["reason"],
        advice=record["advice"],
        phase=phase,
        pace=last.get("pace"),
        code=record.get("code", {}),
    )


def _fidelity_by_settings(record: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """For a record that names none: an older one, or that of a run which has not ended."""
    if not record["effective_batch_kept"] or _alters_experiment(settings):
        return "changed"
    return "unverified" if settings or len(record["attempts"]) > 1 else "exact"


def _alters_experiment(settings: Mapping[str, Any]) -> bool:
    """What the user's own knobs, arguments and variables do is unknown, so they count."""
    return any(name not in ("env", ACCUMULATION) and not remedy(name).neutral for name in settings) or any(
        not name.startswith(NEUTRAL_VARIABLES) for name in settings.get("env", ())
    )
