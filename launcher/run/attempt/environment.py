"""The environment that an attempt runs in."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from launcher.command.containers import variables
from launcher.gpus.cards import Card
from launcher.gpus.visible import ORDER, VISIBLE
from launcher.inside.safe_train_inside.protocol import VARIABLE, write_job_config
from launcher.model.job import Launch
from launcher.model.ladder import MEMORY_FRACTION
from launcher.model.settings import GROWTH
from launcher.units import MIB

INSIDE = Path(__file__).parents[2] / "inside"
_JAX_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_JAX_DEFAULT = 0.75
_TF_RESERVE = "TF_DEVICE_MIN_SYS_MEMORY_IN_MB"


def with_defaults(env: Mapping[str, str]) -> dict[str, str]:
    """A value that the user exported wins."""
    return {GROWTH: "true", "PYTHONUNBUFFERED": "1", **env}


def attempt_environment(
    inherited: Mapping[str, str],
    launch: Launch,
    *,
    run_id: str,
    number: int,
    visible: str | None,
    cards: Sequence[Card],
    events: Path | None = None,
) -> dict[str, str]:
    env = with_defaults(inherited)
    if cards:
        env.setdefault(ORDER, "PCI_BUS_ID")
    if visible is not None:
        env[VISIBLE] = visible
        env |= variables(launch.argv, {name: env[name] for name in (VISIBLE, ORDER) if name in env})
    env |= {"SAFE_TRAIN_RUN": run_id, "SAFE_TRAIN_ATTEMPT": str(number), **launch.env}
    if job_config := launch.job_config:
        if fraction := job_config.settings.get(MEMORY_FRACTION):
            stand_ins = _fraction_variables(fraction, cards, env)
            env |= stand_ins
            job_config = job_config.but(stand_ins=list(stand_ins))
        smallest = min((card.total or 0 for card in cards), default=0)
        job_config = job_config.but(card_mib=smallest // MIB)
        env[VARIABLE] = write_job_config(
            job_config.but(events=str(events or ""), visible=env.get(VISIBLE, ""))
        )
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(INSIDE), env.get("PYTHONPATH")]))
    return env


def _fraction_variables(fraction: float, cards: Sequence[Card], env: Mapping[str, str]) -> dict[str, str]:
    """A rougher cap, for a job whose shell script or `python -I` keeps our code from loading."""
    variables = {}
    if not any(env.get(name) for name in _JAX_FRACTIONS):
        variables[_JAX_FRACTIONS[1]] = str(min(fraction, _JAX_DEFAULT))
    spare = [card.free - fraction * card.total for card in cards if card.free and card.total]
    if spare and max(spare) > 0 and _TF_RESERVE not in env:
        variables[_TF_RESERVE] = str(int(max(spare)) // MIB)
    return variables
