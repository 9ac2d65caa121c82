"""What follows a failed attempt: a pure function of the ladder and the attempts so far."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from launcher.decision.blame import without_our_part
from launcher.decision.crowding import room_to_regain
from launcher.decision.leaks import leak
from launcher.decision.pace import TOO_SLOW
from launcher.decision.retry_hints import stayed
from launcher.decision.steps import allowed_in_place, leaves_room_outside, promise_of, served_kinds, take
from launcher.diagnosis.processes import Processes, uncured
from launcher.inside.safe_train_inside.protocol import Offer, Resumed, Trained
from launcher.model.failure import Kind
from launcher.model.fidelity import EXACT
from launcher.model.job import Plan
from launcher.model.ladder import ACCUMULATION, UNIFIED_MEMORY, Ladder
from launcher.model.run import Attempt
from launcher.model.settings import GROWTH, Settings
from launcher.remedies.remedy import PassedOver, Situation
from launcher.remedies.table import REMEDIES, remedy
from launcher.units import count

# Where the readings show nothing to wait for, the retries after a busy card are spread out.
BUSY_PAUSES = (5, 60, 600)
_LONGEST_LEAP = 64
_LARGE_REQUEST = 0.1  # of the pool


class Retry(NamedTuple):
    settings: Settings
    wait: float = 0
    remarks: tuple[str, ...] = ()
    # For a move: the cards to take last, and the free bytes that a crowded one must regain.
    avoid: frozenset[str] = frozenset()
    regained: Mapping[str, int] = {}
    pause: float = 0  # if there is no other card to move to
    fidelity: str = EXACT  # the worst that its new rungs promise
    passed_over: tuple[str, ...] = ()


class Stop(NamedTuple):
    reason: str
    remarks: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()  # the knobs that proved to be of no use
    exhausted: bool = False  # only the lack of a rung stands in the way
    passed_over: tuple[str, ...] = ()


def decide(
    ladder: Ladder, plan: Plan, env: Mapping[str, str], attempts: Sequence[Attempt], max_attempts: int
) -> Retry | Stop:
    """`env` is the job's own, without our defaults."""
    last = attempts[-1]
    kind = last.kind or Kind.OTHER
    situation = Situation(ladder, plan, {GROWTH: "true", **env}, len(last.gpus) or 1, attempts)
    decision: Retry | Stop
    if not kind.retryable:
        lighter = without_our_part(attempts)
        hopeless = Stop(f"No retry can help: {kind.meaning}.")
        decision = Retry(lighter.settings, remarks=(lighter.remark,)) if lighter else hopeless
    elif finished := Processes(last).finished_others():
        others = count(finished, "other training")
        return Stop(f"A part of the command failed, and a retry would redo {others} that had finished.")
    elif kind in (Kind.GPU_BUSY, Kind.GPU_FAULT):
        decision = _move(attempts, kind, situation)
    elif last.pace and not last.pace.goes_on:
        decision = _without_paging(situation)
    elif reason := stayed(attempts):
        decision = Stop(reason)
    else:
        decision = _undo_our_default(situation, GROWTH in env) or _descend(last.position, kind, situation)
    left = max_attempts - sum(each.kind is not Kind.NONE for each in attempts)
    if last.position.dropped.get(UNIFIED_MEMORY) == TOO_SLOW or (last.pace and not last.pace.goes_on):
        slow = next((each.position for each in attempts if each.pace and not each.pace.goes_on), Settings())
        if isinstance(decision, Stop) or left == 1:
            remark = "Nothing faster has worked, so the job goes back to the slow way."
            decision = Retry(replace(slow, patient=True), remarks=(remark,))
    if isinstance(decision, Retry) and left <= 0:
        return Stop("--max-attempts allows no more.")
    return decision


def failed_handlers(attempts: Sequence[Attempt]) -> list[str]:
    """The job's handlers that were given a lack of memory, and trained nothing after it."""
    return [error.handler for each in attempts for error in uncured(each) if error.handler]


def _undo_our_default(situation: Situation, user_set_growth: bool) -> Retry | None:
    """Two defaults of ours can fail a job: leaving an error to its handler, and growth."""
    *earlier, last = situation.attempts
    settings, figures = last.position, last.figures
    given = {error.handler for error in uncured(last) if error.expected} - set(failed_handlers(earlier))
    offered = {each.remedy for each in last.events(Offer) if not each.refusal} - {UNIFIED_MEMORY}
    can_rescue = offered.intersection(dict(allowed_in_place(situation.ladder, settings)))
    if given and can_rescue and situation.ladder.fidelity != EXACT:
        return Retry(
            settings, remarks=("The script caught the error and trained no more, so it will be rescued.",)
        )
    # Regions that were taken one by one never join.
    limit, requested = figures.limit or 0, figures.requested or 0
    fits = _LARGE_REQUEST * limit <= requested <= limit - (figures.in_use or limit)
    grows = (
        all(each.position.growth for each in situation.attempts)
        and not user_set_growth
        and GROWTH not in settings.env(situation.ladder)
    )
    starved = any(each.kind is Kind.GPU_INIT for each in situation.attempts)
    if last.kind is Kind.GPU_OOM and figures.pool and requested and fits and grows and not starved:
        remark = "The card had room, but not in one piece. TensorFlow will take its memory all at once."
        return Retry(replace(settings, growth=False), remarks=(remark,))
    return None


def _without_paging(situation: Situation) -> Retry | Stop:
    """The next rung must cure the failure that led to the paging."""
    *earlier, last = situation.attempts
    settings = last.position.without(TOO_SLOW, UNIFIED_MEMORY)
    if UNIFIED_MEMORY not in last.position.knobs:  # it began in place
        return _descend(settings, Kind.GPU_OOM, situation)
    if not earlier or earlier[-1].kind is not Kind.GPU_OOM:
        return Retry(settings)
    return _descend(settings, Kind.GPU_OOM, situation._replace(attempts=earlier))


def _move(attempts: Sequence[Attempt], kind: Kind, situation: Situation) -> Retry | Stop:
    last = attempts[-1]
    times = sum(attempt.kind is kind for attempt in attempts)
    if kind is Kind.GPU_FAULT and times > 1:
        return Stop("The GPU or its driver failed twice.")
    if times > len(BUSY_PAUSES):
        return Stop(f"Other programs held the GPU in {times} attempts.")
    retry, _ = _next_rung(last.position, kind, situation)
    regained = room_to_regain(last.cards) if kind is Kind.GPU_BUSY else {}
    return (retry or Retry(last.position))._replace(
        avoid=frozenset(card.uuid for card in last.cards),
        regained=regained,
        pause=BUSY_PAUSES[times - 1] if kind is Kind.GPU_BUSY and not regained and not retry else 0,
    )


def _descend(settings: Settings, kind: Kind, situation: Situation) -> Retry | Stop:
    *earlier, last = situation.attempts
    remarks = [*filter(None, [leak(last)])]
    if remarks and any(map(leak, earlier)):
        return Stop("Smaller settings only put the failure off.", tuple(remarks))
    for name in _made_it_worse(earlier[-1], last) if earlier else ():
        remarks.append(f"The job failed sooner with {name}, so it goes on without.")
        settings = settings.without("the job failed sooner with it", name)
    for each in REMEDIES.values():
        if each.name in settings.knobs and (review := each.review(settings, situation)):
            remarks.append(review.remark)
            settings = review.settings
            if review.enough:
                return Retry(settings, remarks=tuple(remarks))
    retry, passed = _next_rung(settings, kind, situation)
    if retry is None:
        return Stop("Nothing is left to try.", tuple(remarks), tuple(settings.dropped), True, tuple(passed))
    if kind is Kind.GPU_OOM:
        retry = _leap(settings, retry, last, situation)
    if UNIFIED_MEMORY in retry.settings.knobs:  # its pool must not be taken all at once
        retry = retry._replace(settings=replace(retry.settings, growth=True))
    fidelity = promise_of(settings, retry.settings, situation)
    return retry._replace(remarks=(*remarks, *retry.remarks), fidelity=fidelity, passed_over=tuple(passed))


def _made_it_worse(before: Attempt, last: Attempt) -> list[str]:
    """The remedies that were new in an attempt which did not come as far as the one before it."""
    new = [name for name, value in last.position.knobs.items() if before.position.knobs.get(name) != value]
    then, now = ((sum(not each.error for each in at.events(Trained)), at.steps) for at in (before, last))
    is_comparable = (
        before.kind is last.kind and not before.pace and not (last.resumed_from or last.events(Resumed))
    )
    # With another batch the steps count something else.
    return new if is_comparable and now < then and not any(remedy(name).bound for name in new) else []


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
