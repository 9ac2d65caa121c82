"""Checks the driver, the cards, the variables, the ladder and the state folder."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from launcher.errors import UserError
from launcher.gpus.listing import describe_card, survey
from launcher.gpus.reservation import Reservation
from launcher.gpus.visible import GROWTH, growth_mistake
from launcher.ladder.load import load_ladder
from launcher.record.files import make_private
from launcher.record.paths import home

Level = Literal["ok", "note", "problem"]


@dataclass(frozen=True)
class Finding:
    topic: str
    level: Level
    text: str


def check_cards(reservation: Reservation) -> Iterator[Finding]:
    nvml = reservation.nvml
    if nvml:
        yield Finding("driver", "ok", f"{nvml.driver_version()}, for CUDA up to {nvml.cuda_version()}")
        for entry in survey(nvml.cards(), reservation.allowed()):
            yield Finding("card", "problem" if entry.state.card.fault else "ok", describe_card(entry))
    if reservation.no_gpu:
        yield Finding("card" if nvml else "driver", "note", f"{reservation.no_gpu} Jobs will run on the CPU.")


def check_variables(reservation: Reservation, env: Mapping[str, str]) -> Iterator[Finding]:
    findings = [
        Finding("variables", "problem", text) for text in (reservation.mistake, growth_mistake(env)) if text
    ]
    if env.get(GROWTH) == "false":
        findings.append(Finding("variables", "note", f"{GROWTH}=false lets TensorFlow take the whole card."))
    if env.get("TF_CPP_MIN_LOG_LEVEL") in ("2", "3"):
        text = "TF_CPP_MIN_LOG_LEVEL hides TensorFlow's warnings, such as a fall back to the CPU."
        findings.append(Finding("variables", "note", text))
    if env.get("TF_GPU_ALLOCATOR") == "cuda_malloc_async":
        text = "With TF_GPU_ALLOCATOR=cuda_malloc_async, TensorFlow does not enforce a memory_fraction."
        findings.append(Finding("variables", "note", text))
    yield from findings or [Finding("variables", "ok", "none is in the way")]


def check_ladder(choice: str | None) -> Finding:
    try:
        ladder = load_ladder(choice, Path())
    except UserError as error:
        return Finding("ladder", "problem", str(error))
    return Finding("ladder", "ok", f"{ladder.source}, with {len(ladder.rungs)} rungs")


def check_state_folder() -> Finding:
    try:
        make_private(home())
        tempfile.TemporaryFile(dir=home()).close()
    except OSError as error:
        return Finding(
            "state", "problem", f"{home()} cannot be written ({error.strerror}). Set SAFE_TRAIN_HOME."
        )
    return Finding("state", "ok", str(home()))
