"""A run in brief: how it ended, and at what cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from launcher.inside.safe_train_inside.protocol import FIDELITIES
from launcher.model.failure import Kind
from launcher.model.fidelity import CHANGED, NEUTRAL_VARIABLES
from launcher.model.ladder import ACCUMULATION
from launcher.model.run import Attempt, Run, moment
from launcher.remedies.table import remedy

# `changed` finished too, but as another experiment than the one typed.
Outcome = Literal["finished", "rescued", "changed", "failed", "interrupted", "running", "waiting"]

_AS_RECORDED = (
    "id status exit_code command folder host slurm_job started ended effective_batch_kept reason advice code"
)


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


def summarize(run: Run, now: float) -> Summary:
    """Raises ValueError or KeyError for a damaged record."""
    end, last = moment(run.ended) if run.ended else now, run.attempts[-1] if run.attempts else None
    failed = [each for each in run.attempts if each.kind not in (None, Kind.NONE)]

    def seconds(spans: Sequence[Attempt | Run]) -> float:
        return sum(max((moment(e.ended) if e.ended else end) - moment(e.started), 0) for e in spans)

    settings, recoveries = (last.settings, last.recoveries) if last else ({}, [])
    fidelity = run.fidelity or _fidelity_by_settings(run, settings)
    if fidelity not in FIDELITIES or not all(
        isinstance(each["remedy"], str) and "value" in each for each in recoveries
    ):
        raise ValueError("it is damaged")
    outcome: Outcome
    if run.status == "succeeded":
        # Settings with no failure before them were remembered from an earlier rescue.
        helped = failed or recoveries or settings
        outcome = "changed" if fidelity == CHANGED else "rescued" if helped else "finished"
    else:
        outcome = "waiting" if run.status == "running" and (not last or last.ended) else run.status
    return Summary(
        **{name: getattr(run, name) for name in _AS_RECORDED.split()},
        outcome=outcome,
        gpus=last.gpus if last else [],
        seconds=seconds([run]),
        seconds_lost=seconds(failed),
        seconds_waiting=max(seconds([run]) - seconds(run.attempts), 0),
        attempts=len(run.attempts),
        causes=[each.kind for each in failed if each.kind],
        settings=settings,
        fidelity=fidelity,
        experiment_changed=fidelity == CHANGED,
        recoveries=recoveries,
        evidence=last.evidence if last else [],
        phase=failed[-1].phase if failed else None,
        pace=vars(last.pace) if last and last.pace else None,
    )


def _fidelity_by_settings(run: Run, settings: Mapping[str, Any]) -> str:
    """For a record that names none: an older one, or that of a run which has not ended."""
    if not run.effective_batch_kept or _alters_experiment(settings):
        return "changed"
    return "unverified" if settings or len(run.attempts) > 1 else "exact"


def _alters_experiment(settings: Mapping[str, Any]) -> bool:
    """What the user's own knobs, arguments and variables do is unknown, so they count."""
    return any(name not in ("env", ACCUMULATION) and not remedy(name).neutral for name in settings) or any(
        not name.startswith(NEUTRAL_VARIABLES) for name in settings.get("env", ())
    )
