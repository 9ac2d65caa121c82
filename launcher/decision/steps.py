"""What taking one rung does to the settings."""

from dataclasses import replace

from launcher.decision.retry_hints import check_hint
from launcher.inside.safe_train_inside.protocol import keeps
from launcher.model.failure import Kind
from launcher.model.fidelity import CHANGED, EXACT, NEUTRAL_VARIABLES, worst
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, UNIFIED_MEMORY, Ladder, Rung, Value
from launcher.model.settings import GROWTH, Settings
from launcher.remedies.remedy import NoChange, PassedOver, Remedy, Situation
from launcher.remedies.table import remedy


def served_kinds(rung: Rung) -> frozenset[Kind]:
    if rung.when is not None:
        return rung.when
    extras = Remedy.serves if rung.env or rung.args or rung.wait else frozenset()
    return extras.union(*(remedy(name).serves for name in rung.changes))


def leaves_room_outside(rung: Rung) -> bool:
    """Whether it shrinks the framework's pool, which is the cure for a starved cuDNN."""
    shrinks = any(remedy(name).serves == {Kind.GPU_INIT} for name in rung.changes)
    return shrinks or (rung.env.get(GROWTH) == "true" and not rung.changes)


def take(number: int, settings: Settings, situation: Situation) -> Settings:
    """The settings after rung `number`. Raises PassedOver."""
    rung = situation.ladder.rungs[number - 1]
    check_hint(rung, situation.attempts)
    knobs = dict(settings.knobs)
    idle = [settings.dropped[name] for name in rung.changes if name in settings.dropped]
    for name, change in rung.changes.items():
        try:
            knobs |= {} if name in settings.dropped else remedy(name).step(change, settings, situation)
        except NoChange as reason:
            idle.append(str(reason))
    env = {**situation.env, **settings.env(situation.ladder)}
    unused = number not in settings.rungs
    if (
        knobs == settings.knobs
        and all(env.get(name) == text for name, text in rung.env.items())
        and not (unused and rung.args)
        and not (rung.wait and (unused or not rung.changes))
    ):
        raise PassedOver("; ".join(idle) or "it is set already")
    taken = replace(settings, knobs=knobs, rungs=(*settings.rungs, number))
    _check_fidelity(rung, settings, taken, situation)
    return taken


def promise_of(before: Settings, after: Settings, situation: Situation) -> str:
    """The fidelity to expect of the step from the one to the other."""
    changed = [name for name, value in after.knobs.items() if before.knobs.get(name) != value]
    promises = [remedy(name).promise(after, situation) for name in changed if name != ACCUMULATION]
    rungs = [situation.ladder.rungs[number - 1] for number in after.rungs[len(before.rungs) :]]
    return worst([*promises, *map(extras_fidelity, rungs)])


def _check_fidelity(rung: Rung, before: Settings, after: Settings, situation: Situation) -> None:
    promise = promise_of(before, after, situation)
    if not keeps(promise, situation.ladder.fidelity):
        raise PassedOver(
            f"the result would be {promise}, and the fidelity must be {situation.ladder.fidelity}"
        )
    if (
        situation.in_evaluation
        and situation.attempts[-1].steps
        and rung.changes
        and (promise == CHANGED or before.knobs.get(BATCH_SIZE) != after.knobs.get(BATCH_SIZE))
    ):
        raise PassedOver("it would change the training, and it is the evaluation that does not fit")


def extras_fidelity(rung: Rung) -> str:
    """What the user's own arguments and variables do is unknown."""
    return CHANGED if rung.args or not all(name.startswith(NEUTRAL_VARIABLES) for name in rung.env) else EXACT


def allowed_in_place(ladder: Ladder, settings: Settings) -> list[tuple[str, Value]]:
    """What the job may apply by itself. An unused rung that changes the experiment bars those after it."""
    allowed: list[tuple[str, Value]] = []
    for number, rung in enumerate(ladder.rungs, 1):
        remedies = [remedy(name) for name in rung.changes]
        if Kind.GPU_OOM not in served_kinds(rung):
            continue
        if all(each.in_place for each in remedies) and not (rung.env or rung.args or rung.wait):
            allowed += [
                (name, change.value if change.how == "set" else "double" if rung.repeat else 2)
                for name, change in rung.changes.items()
                if change.how != "halve" and name not in settings.dropped
            ]
        elif (
            number not in settings.rungs
            and worst([extras_fidelity(rung), *(r.fidelity for r in remedies)]) != EXACT
        ):
            break
    return allowed


def paging_is_next(ladder: Ladder, settings: Settings) -> bool:
    """Whether `unified_memory` is yet to come, and comes before anything that may not be exact."""
    names = [name for name, _ in allowed_in_place(ladder, settings)]
    if UNIFIED_MEMORY not in names or any(
        remedy(n).may_fall_short for n in names[: names.index(UNIFIED_MEMORY)]
    ):
        return False
    number = next(at for at, rung in enumerate(ladder.rungs, 1) if UNIFIED_MEMORY in rung.changes)
    return all(taken < number for taken in settings.rungs)
