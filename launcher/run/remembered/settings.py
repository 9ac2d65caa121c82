"""What a rescued run teaches, and how much of it a later ladder allows. It is pure."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from launcher.decision.crowding import others_share
from launcher.decision.pace import TOO_SLOW
from launcher.decision.steps import take
from launcher.gpus.cards import Card
from launcher.model.failure import Kind
from launcher.model.ladder import ACCUMULATION, UNIFIED_MEMORY, Ladder, Rung, Value
from launcher.model.run import CardUse, Run
from launcher.model.settings import Settings
from launcher.remedies.remedy import PassedOver, Situation
from launcher.units import MIB

_MOST_SHARED = 0.15  # of the card: a desktop's, not another job's
_MOST_REPEATS = 64


class Remembered(NamedTuple):
    run: str
    knobs: Mapping[str, Value]
    extras: Sequence[int]  # a checksum of each rung's `env` and `args`, which may hold secrets
    fallbacks: Mapping[str, int]
    needed: int | None  # bytes on each card
    makeup: Mapping[str, int | None] = {}  # see `job_inputs`
    typed: Mapping[str, Any] = {}  # what was seen of the training as typed
    promised: str | None = None  # the fidelity that these settings gave
    outgrown: bool = False  # the job did not fit these cards without a change, and there were larger ones
    seen: Mapping[str, Mapping[str, Any]] = {}  # what showed where the knobs live
    growth: bool = True
    patient: bool = False
    too_slow_for: float | None = None  # the `finish_within` that using the host's memory would have missed


def card_kind(cards: Sequence[Card] | Sequence[CardUse]) -> str:
    return " + ".join(sorted(f"{card.name} {(card.total or 0) // MIB} MiB" for card in cards)) or "CPU"


def is_alone(cards: Sequence[CardUse]) -> bool:
    return (others_share(cards) or 0) <= _MOST_SHARED


def teaches(run: Run) -> bool:
    """Whether the job's own size sent it down the ladder, on one kind of card that it had to itself."""
    last = run.attempts[-1]
    failures = [each for each in run.attempts if each.kind in (Kind.GPU_OOM, Kind.GPU_INIT, Kind.HOST_OOM)]
    return bool(failures) and all(
        each.kind is not Kind.HOST_OOM
        and card_kind(each.cards) == card_kind(last.cards)
        and is_alone(each.cards)
        for each in failures
    )


def to_remember(run: Run, ladder: Ladder) -> Remembered:
    last = run.attempts[-1]
    rungs = [ladder.rungs[number - 1] for number in last.position.rungs]
    return Remembered(
        run=run.id,
        knobs=dict(last.position.knobs),
        extras=sorted({_checksum(rung) for rung in rungs if rung.env or rung.args}),
        fallbacks=dict(last.position.fallbacks),
        needed=max(filter(None, map(_needed, last.cards)), default=None),
        promised=run.fidelity,
        growth=last.position.growth,
        patient=last.position.patient,
        too_slow_for=ladder.finish_within if last.position.dropped.get(UNIFIED_MEMORY) == TOO_SLOW else None,
    )


def allowed_settings(entry: Remembered, situation: Situation) -> Settings:
    """Walks today's ladder towards the entry, taking only rungs that do not go beyond it."""
    dropped = {} if entry.too_slow_for is None else {UNIFIED_MEMORY: TOO_SLOW}
    bare = Settings(dropped=dropped, growth=entry.growth, patient=entry.patient)
    settings = replace(bare, fallbacks=entry.fallbacks)
    situation = situation._replace(learned=entry.knobs)
    for number, rung in enumerate(situation.ladder.rungs, 1):
        if (rung.env or rung.args) and _checksum(rung) not in entry.extras:
            continue
        for _ in range(_MOST_REPEATS if rung.repeat else 1):
            try:
                further = take(number, settings, situation)
            except PassedOver:
                break
            changed = {name for name, value in further.knobs.items() if settings.knobs.get(name) != value}
            current = {**{name: knob.start for name, knob in situation.plan.knobs.items()}, **settings.knobs}
            if not (changed or rung.env or rung.args) or not all(
                _towards(current.get(name, 1), further.knobs[name], entry.knobs.get(name))
                for name in changed - {ACCUMULATION}
            ):
                break
            settings = further
    return settings if settings.rungs else bare


def _towards(old: Value | None, new: Value, goal: Value | None) -> bool:
    if isinstance(old, int | float) and isinstance(new, int | float) and isinstance(goal, int | float):
        return min(old, goal) <= new <= max(old, goal)
    return new == goal


def _checksum(rung: Rung) -> int:
    return zlib.crc32(json.dumps([rung.env, rung.args], sort_keys=True).encode())


def _needed(card: CardUse) -> int | None:
    if not card.total or not card.samples:
        return None
    # Windows and containers hide who holds what, which leaves the card's own rise.
    peak = card.peak or (max(used for _, used in card.samples) - card.samples[0][1]) * MIB
    # A pool that grew to fill the card proves no need for all of it.
    return min(peak, int(card.total * (1 - _MOST_SHARED)))
