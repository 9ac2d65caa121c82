"""What taking one rung does to the settings."""

from dataclasses import replace

from launcher.gpus.visible import GROWTH
from launcher.model.failure import Kind
from launcher.model.ladder import Rung
from launcher.model.settings import Settings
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
    return replace(settings, knobs=knobs, rungs=(*settings.rungs, number))
