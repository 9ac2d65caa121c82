"""What taking one rung does to the settings."""

from collections.abc import Mapping
from dataclasses import replace
from math import lcm
from typing import NamedTuple

from launcher.decision.settings import Settings
from launcher.diagnosis.kinds import Kind
from launcher.gpus.visible import GROWTH
from launcher.knobs.amounts import rewrites, round_down
from launcher.knobs.model import Knob, Plan
from launcher.ladder.model import (
    ACCUMULATION,
    BATCH_SIZE,
    INPUT_SCALE,
    MEMORY_FRACTION,
    MICRO_BATCHES,
    Change,
    Ladder,
    Rung,
    Value,
)

_SMALLEST_SHARE = 0.05


class PassedOver(Exception):
    """The rung cannot help. The message says why."""


class Situation(NamedTuple):
    """What bears on a rung, besides the settings so far."""

    ladder: Ladder
    plan: Plan
    env: Mapping[str, str]  # the job's, before any rung
    gpus: int = 1
    limit: float = 1  # the share of the card that the failed attempt could use
    most_slices: int = 1  # 1 where Keras's step cannot be split


def served_kinds(rung: Rung) -> frozenset[Kind]:
    if rung.when is not None:
        return rung.when
    kinds = {Kind.GPU_INIT}
    if rung.env or rung.args or rung.wait or set(rung.changes) - {MEMORY_FRACTION}:
        kinds.add(Kind.GPU_OOM)
    if any(name == BATCH_SIZE or "worker" in name for name in rung.changes):
        kinds.add(Kind.HOST_OOM)
    return frozenset(kinds)


def leaves_room_outside(rung: Rung) -> bool:
    """Whether it shrinks the framework's pool, which is the cure for a starved cuDNN."""
    return MEMORY_FRACTION in rung.changes or (rung.env.get(GROWTH) == "true" and not rung.changes)


def take(number: int, settings: Settings, kind: Kind, situation: Situation) -> Settings:
    """The settings after rung `number`. Raises PassedOver."""
    rung = situation.ladder.rungs[number - 1]
    knobs = dict(settings.knobs)
    idle = []
    for name, change in rung.changes.items():
        if name == MEMORY_FRACTION and kind is Kind.GPU_OOM:
            idle.append("a smaller fraction would make it worse")
            continue
        try:
            knobs |= _changed(name, change, settings, situation)
        except _NoChange as reason:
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
    return replace(settings, knobs=knobs, rungs=(*settings.rungs, number))


class _NoChange(Exception):
    """One knob of a rung does nothing. Its others still may."""


def _changed(name: str, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
    if name in settings.dropped:
        raise _NoChange(settings.dropped[name])
    if name == MEMORY_FRACTION:
        return {name: _fraction(change, min(situation.limit, float(settings.knobs.get(name, 1))))}
    if name == MICRO_BATCHES:
        return {name: _slices(change, int(settings.knobs.get(name, 1)), situation.most_slices)}
    knob = situation.plan.knobs.get(name)
    if knob is None:
        raise _NoChange(f"{name} was not found in this job")
    current = settings.knobs.get(name, knob.start)
    wanted = _wanted(change, knob.start, current)
    if name == BATCH_SIZE:
        return _batch(float(wanted), knob, current, situation)
    if name == INPUT_SCALE:
        wanted = _scale(float(wanted), knob, float(current or 1))
    elif not isinstance(wanted, str):
        limited = _within_limits(wanted, knob, whole=change.how != "set" and isinstance(current, int))
        # A value that starts below its `min` must not be lifted to it by a rung that lowers it.
        wanted = current if isinstance(current, int | float) and wanted <= current < limited else limited
    if wanted == current:
        raise _NoChange(f"{name} is {current} already")
    return {name: wanted}


def _wanted(change: Change, start: Value | None, current: Value | None) -> Value:
    if change.how == "set":
        return change.value
    base = start if change.how == "percent" else current
    if base is None or isinstance(base, str):
        raise _NoChange(f"`{change}` needs a number to start from")
    return base * {"percent": float(change.value) / 100, "halve": 0.5, "double": 2}[change.how]


def _fraction(change: Change, limit: float) -> float:
    fraction = round(float(_wanted(change, 1, limit)), 4)
    if fraction >= limit:
        raise PassedOver(f"the job could use only {limit:.0%} of the card as it was")
    if change.how != "set" and fraction < _SMALLEST_SHARE:
        raise _NoChange("the fraction can go no lower")
    return fraction


def _slices(change: Change, current: int, most: int) -> int:
    if most == 1:
        raise _NoChange("the failure was not inside Keras's fit, evaluate or predict")
    slices = min(int(_wanted(change, 1, current)), most)
    if slices <= current:
        raise _NoChange(f"the batch is in {current} slices already")
    return slices


def _scale(factor: float, knob: Knob, current: float) -> float:
    if factor > current:
        raise PassedOver("it would enlarge the input")
    factor = round(factor, 6)
    if factor < _SMALLEST_SHARE / 10 or rewrites(knob, factor) == rewrites(knob, current):
        raise _NoChange("the input can be no smaller")
    return factor


def _batch(wanted: float, knob: Knob, current: Value | None, situation: Situation) -> dict[str, Value]:
    if isinstance(current, int | float) and wanted > current:
        raise PassedOver("it would raise the batch")
    step = lcm(knob.multiple_of or 1, situation.gpus if knob.spans_gpus else 1)
    batch = round_down(wanted, knob.min or 1, step)
    values: dict[str, Value] = {BATCH_SIZE: batch}
    accumulation = situation.plan.knobs.get(ACCUMULATION)
    if accumulation and isinstance(knob.start, int) and isinstance(accumulation.start, int):
        effective = knob.start * accumulation.start
        sizes = range(min(batch, effective) // step * step, int(knob.min or 1) - 1, -step)
        batch = next((size for size in sizes if effective % size == 0), knob.start)
        values = {BATCH_SIZE: batch, ACCUMULATION: effective // batch}
    if isinstance(current, int | float) and batch >= current:
        raise _NoChange(f"the batch can go no lower than {current}")
    return values


def _within_limits(wanted: float, knob: Knob, whole: bool) -> float:
    if whole or knob.multiple_of:
        return round_down(
            wanted, (1 if whole else 0) if knob.min is None else knob.min, knob.multiple_of or 1
        )
    return wanted if knob.min is None else max(wanted, knob.min)
