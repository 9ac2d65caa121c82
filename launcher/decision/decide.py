"""What follows a failed attempt: a pure function of the ladder and the attempts so far."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from launcher.decision.crowding import room_to_regain
from launcher.decision.effects import ignored_batch, most_slices, slices_are_spent, unsplit_reason, without
from launcher.decision.settings import Settings
from launcher.decision.sizing import cannot_fit, too_few_slices
from launcher.decision.steps import PassedOver, Situation, leaves_room_outside, served_kinds, take
from launcher.diagnosis.kinds import Kind
from launcher.knobs.model import Plan
from launcher.ladder.model import BATCH_SIZE, MICRO_BATCHES, Ladder
from launcher.record.model import Attempt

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


class Stop(NamedTuple):
    reason: str
    remarks: tuple[str, ...] = ()


def decide(
    ladder: Ladder, plan: Plan, env: Mapping[str, str], attempts: Sequence[Attempt], max_attempts: int
) -> Retry | Stop:
    last = attempts[-1]
    kind = last.kind or Kind.OTHER
    if not kind.retryable:
        return Stop(f"No retry can help: {kind.meaning}.")
    situation = Situation(ladder, plan, env, len(last.gpus) or 1, _limit(last), most_slices(last, plan))
    if kind in (Kind.GPU_BUSY, Kind.GPU_FAULT):
        decision = _move(attempts, kind, situation)
    else:
        decision = _descend(attempts, kind, situation)
    if isinstance(decision, Retry) and sum(each.kind is not Kind.NONE for each in attempts) >= max_attempts:
        return Stop(f"That was the last of {max_attempts} attempts. Allow more with --max-attempts.")
    return decision


def _limit(attempt: Attempt) -> float:
    """The share of its card that the attempt could use: its pool's, or else what was free."""
    pool = attempt.figures.pool
    return min([1, *((pool or card.room or card.total) / card.total for card in attempt.cards if card.total)])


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
    settings, remarks = last.position, []
    if reason := unsplit_reason(last):
        remarks.append(f"micro_batches had no effect: {reason.rstrip('.')}.")
        settings = without(settings, MICRO_BATCHES, reason)
    elif slices_are_spent(attempts) and BATCH_SIZE in situation.plan.knobs:
        reason = "more slices met the same allocation again"
        remarks.append(f"micro_batches stays as it is: {reason}.")
        settings = replace(settings, dropped={**settings.dropped, MICRO_BATCHES: reason})
    if batch := ignored_batch(attempts, situation.plan):
        remarks.append(f"The batch size seems to be ignored: the failing tensor still has {batch} rows.")
        used = settings.fallbacks.get(BATCH_SIZE, 0)
        if used < len(situation.plan.knobs[BATCH_SIZE].fallbacks):
            settings = replace(settings, fallbacks={**settings.fallbacks, BATCH_SIZE: used + 1})
            return Retry(settings, remarks=tuple(remarks))
        settings = without(settings, BATCH_SIZE, "the job seems to ignore it; name its place under `knobs:`")
    retry, passed = _next_rung(settings, kind, situation)
    if retry is None:
        return Stop(f"The ladder has no rung left for {kind}.", (*remarks, *passed))
    if kind is Kind.GPU_OOM:
        retry = _leap(settings, retry, last, situation)
    return retry._replace(remarks=(*remarks, *retry.remarks))


def _next_rung(settings: Settings, kind: Kind, situation: Situation) -> tuple[Retry | None, list[str]]:
    """The first rung that helps, and why each before it does not."""
    rungs = list(enumerate(situation.ladder.rungs, 1))
    if kind is Kind.GPU_INIT:
        rungs.sort(key=lambda entry: not leaves_room_outside(entry[1]))
    passed: list[str] = []
    for number, rung in rungs:
        if kind in served_kinds(rung) and (rung.repeat or number not in settings.rungs):
            try:
                return Retry(take(number, settings, kind, situation), rung.wait), passed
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
        more_slices = set(rung.changes) == {MICRO_BATCHES} and further.settings.rungs[-1] == number
        if more_slices and too_few_slices(failed, retry.settings, last.figures):
            retry = further
        elif cannot_fit(failed, retry.settings, last.figures, situation.plan):
            retry = further._replace(remarks=("By the failure's own figures, a smaller step could not fit.",))
        else:
            break
    return retry
