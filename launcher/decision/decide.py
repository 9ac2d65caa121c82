"""What follows a failed attempt: a pure function of the ladder and the attempts so far."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from launcher.decision.blame import without_our_part
from launcher.decision.crowding import room_to_regain
from launcher.decision.leaks import leak
from launcher.decision.retry_hints import stayed
from launcher.decision.steps import leaves_room_outside, promise_of, served_kinds, take
from launcher.decision.trials import finished_trials
from launcher.model.failure import Kind
from launcher.model.fidelity import EXACT
from launcher.model.job import Plan
from launcher.model.ladder import ACCUMULATION, Ladder
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies.remedy import PassedOver, Situation
from launcher.remedies.table import REMEDIES, remedy

# Where the readings show nothing to wait for, the retries after a busy card are spread out.
BUSY_PAUSES = (5, 60, 600)
_LONGEST_LEAP = 64


class Retry(NamedTuple):
    settings: Settings
    wait: float = 0
    remarks: tuple[str, ...] = ()
    # For a move: the cards to take last, and the free bytes that a crowded one must regain.
    avoid: frozenset[str] = frozenset()
    regained: Mapping[str, int] = {}
    pause: float = 0  # if there is no other card to move to
    fidelity: str = EXACT  # the worst that its new rungs promise


class Stop(NamedTuple):
    reason: str
    remarks: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()  # the knobs that proved to be of no use
    exhausted: bool = False  # only the lack of a rung stands in the way


def decide(
    ladder: Ladder, plan: Plan, env: Mapping[str, str], attempts: Sequence[Attempt], max_attempts: int
) -> Retry | Stop:
    last = attempts[-1]
    kind = last.kind or Kind.OTHER
    situation = Situation(ladder, plan, env, len(last.gpus) or 1, attempts)
    decision: Retry | Stop
    if not kind.retryable:
        lighter = without_our_part(attempts)
        hopeless = Stop(f"No retry can help: {kind.meaning}.")
        decision = Retry(lighter.settings, remarks=(lighter.remark,)) if lighter else hopeless
    elif finished := finished_trials(last):
        count = f"{finished} other training{'s' * (finished > 1)}"
        decision = Stop(f"A part of the command failed, and a retry would redo {count} that had finished.")
    elif kind in (Kind.GPU_BUSY, Kind.GPU_FAULT):
        decision = _move(attempts, kind, situation)
    elif reason := stayed(attempts):
        decision = Stop(reason)
    else:
        decision = _descend(attempts, kind, situation)
    if isinstance(decision, Retry) and sum(each.kind is not Kind.NONE for each in attempts) >= max_attempts:
        return Stop(f"That was the last of {max_attempts} attempts. Allow more with --max-attempts.")
    return decision


def _move(attempts: Sequence[Attempt], kind: Kind, situation: Situation) -> Retry | Stop:
    last = attempts[-1]
    count = sum(attempt.kind is kind for attempt in attempts)
    if kind is Kind.GPU_FAULT and count > 1:
        return Stop("The GPU or its driver failed twice.")
    if count > len(BUSY_PAUSES):
        return Stop(f"Other programs held the GPU in {count} attempts.")
    retry, _ = _next_rung(last.position, kind, situation)
    regained = room_to_regain(last.cards) if kind is Kind.GPU_BUSY else {}
    return (retry or Retry(last.position))._replace(
        avoid=frozenset(card.uuid for card in last.cards),
        regained=regained,
        pause=BUSY_PAUSES[count - 1] if kind is Kind.GPU_BUSY and not regained and not retry else 0,
    )


def _descend(attempts: Sequence[Attempt], kind: Kind, situation: Situation) -> Retry | Stop:
    last = attempts[-1]
    settings, remarks = last.position, [*filter(None, [leak(last)])]
    if remarks and any(map(leak, attempts[:-1])):
        return Stop("Smaller settings only put the failure off.", tuple(remarks))
    for each in REMEDIES.values():
        if each.name in settings.knobs and (review := each.review(settings, situation)):
            remarks.append(review.remark)
            settings = review.settings
            if review.enough:
                return Retry(settings, remarks=tuple(remarks))
    retry, passed = _next_rung(settings, kind, situation)
    if retry is None:
        return Stop(
            f"The ladder has no rung left for {kind}.", (*remarks, *passed), tuple(settings.dropped), True
        )
    if kind is Kind.GPU_OOM:
        retry = _leap(settings, retry, last, situation)
    fidelity = promise_of(settings, retry.settings, situation)
    return retry._replace(remarks=(*remarks, *retry.remarks), fidelity=fidelity)


def _next_rung(settings: Settings, kind: Kind, situation: Situation) -> tuple[Retry | None, list[str]]:
    """The first rung that helps, and why each before it does not."""
    rungs = list(enumerate(situation.ladder.rungs, 1))
    if kind is Kind.GPU_INIT:
        rungs.sort(key=lambda entry: not leaves_room_outside(entry[1]))
    passed: list[str] = []
    for number, rung in rungs:
        if kind in served_kinds(rung) and (rung.repeat or number not in settings.rungs):
            try:
                return Retry(take(number, settings, situation), rung.wait), passed
            except PassedOver as reason:
                passed.append(f"Passed over rung {number} ({rung}): {str(reason).rstrip('.')}.")
    return None, passed


def _leap(failed: Settings, retry: Retry, last: Attempt, situation: Situation) -> Retry:
    """Takes further rungs at once, for as long as an attempt in between would only fail."""
    for _ in range(_LONGEST_LEAP):
        number = retry.settings.rungs[-1]
        rung = situation.ladder.rungs[number - 1]
        further, _passed = _next_rung(retry.settings, Kind.GPU_OOM, situation)
        if further is None or rung.env or rung.args or rung.wait:
            break
        new, figures = retry.settings, last.figures
        changed = [
            remedy(n) for n, value in new.knobs.items() if failed.knobs.get(n) != value and n != ACCUMULATION
        ]
        left = prod(each.memory_left(failed, new, figures, situation.plan) for each in changed)
        if further.settings.rungs[-1] == number and all(
            remedy(name).too_timid(failed, new, figures) for name in rung.changes
        ):
            retry = further
        elif figures.overshoot * left > 1:
            retry = further._replace(remarks=("By the failure's own figures, a smaller step could not fit.",))
        else:
            break
    return retry
