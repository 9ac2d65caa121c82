"""The flags of a run, as a table."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from launcher.errors import UserError, did_you_mean
from launcher.gpus.request import GpuCount
from launcher.model.fidelity import FLOORS
from launcher.run.options import Options
from launcher.units import parse_duration, parse_number, parse_size

T = TypeVar("T")


def checked(option: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None


def _count(text: str) -> int:
    number = parse_number(text)
    if not isinstance(number, int) or number < 1:
        raise ValueError(f"`{text}` is not a whole number from 1 up.")
    return number


def _gpu_count(text: str) -> GpuCount:
    if text.lower() in ("all", "none"):
        return "all" if text.lower() == "all" else "none"
    try:
        return _count(text)
    except ValueError:
        raise ValueError(
            f"`{text}` is not a count from 1 up, `all` or `none`. "
            "To name cards, export CUDA_VISIBLE_DEVICES before safe-train."
        ) from None


def _floor(text: str) -> str:
    if text.lower() not in FLOORS:
        raise ValueError(f"`{text}` is not allowed. {did_you_mean(text, FLOORS)}")
    return text.lower()


def _output_file(text: str) -> Path:
    path = Path(text).absolute()
    if os.path.isdir(path):
        raise ValueError(f"`{text}` is a folder. Name a file, such as report.json.")
    if not os.path.isdir(path.parent):
        raise ValueError(f"the folder {path.parent} does not exist. Create it first.")
    return path


def _run_id(text: str) -> str:
    if not text.replace("-", "").isalnum():
        raise ValueError(f"`{text}` is not made of letters, digits and dashes.")
    return text


class Flag(NamedTuple):
    help: str  # empty for a hidden flag
    metavar: str = ""  # empty for a switch
    parse: Callable[[str], Any] = str


# Each sets the field of Options that has its name.
FLAGS = {
    "--ladder": Flag("Default: ./safe-train.yaml, else the shipped `default`.", "FILE|NAME"),
    "--gpus": Flag("How many cards. Default: 1, or what the job asks for.", "N|all|none", _gpu_count),
    "--min-free": Flag("Free memory a card needs: 6GiB, 50%. Default: 20%.", "SIZE", parse_size),
    "--wait": Flag("How long to wait for a card. Default: 12h.", "DURATION", parse_duration),
    "--share": Flag("Take a card that another safe-train holds."),
    "--require-gpu": Flag("Fail rather than train on the CPU."),
    "--max-attempts": Flag("Default: 12.", "N", _count),
    "--fidelity": Flag("The least that a rescue must keep. Default: any.", "|".join(FLOORS), _floor),
    "--finish-within": Flag(
        "How long a slow exact rescue may take. Default: 12h.", "DURATION", parse_duration
    ),
    "--no-hooks": Flag("Load nothing into the job, unless a rung needs it."),
    "--fresh": Flag("Ignore what earlier runs learned."),
    "--report": Flag("Also write the run record here.", "FILE", _output_file),
    "--dry-run": Flag("Show the GPU, the knobs and every rung; run nothing."),
    "--run-id": Flag("", "ID", _run_id),
}


def field_of(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def to_options(given: Mapping[str, str | bool | None]) -> Options:
    """None and False stand for a flag that was not given."""
    values: dict[str, Any] = {
        field_of(flag): checked(flag, value, FLAGS[flag].parse) if isinstance(value, str) else value
        for flag, value in given.items()
        if value not in (None, False)
    }
    options = Options(**values)
    if options.require_gpu and options.gpus == "none":
        raise UserError("--gpus none and --require-gpu contradict each other. Remove one.")
    return options
