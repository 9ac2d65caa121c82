"""The text of a first ladder for a job."""

import shlex
import textwrap
from collections.abc import Iterator

from launcher.discovery.advice import as_yaml
from launcher.discovery.plan import make_plan
from launcher.errors import UserError
from launcher.ladder.load import PRESETS, parse_ladder
from launcher.model.job import Job, Knob
from launcher.model.ladder import BATCH_SIZE, INPUT_SCALE, Change, Rung
from launcher.record.secrets import mask_command

_WIDTH = 110
_SCALE_RUNGS = [
    "  # A smaller input changes the experiment, so these are off until you remove the #.",
    "  # - input_scale: 0.75",
    "  # - input_scale: 0.5",
]


def starter_ladder(job: Job) -> tuple[str, list[str]]:
    """The default ladder with the job's knobs, and what to warn of."""
    default = (PRESETS / "default.yaml").read_text(encoding="utf-8")
    rungs = default[default.index("\nladder:") + 1 :].rstrip()
    ladder = parse_ladder(rungs, "default", job.folder)
    ladder = ladder._replace(rungs=(*ladder.rungs, Rung({INPUT_SCALE: Change("set", 0.5)})))
    plan = make_plan(ladder, job)
    knobs, remarks = [], []
    for knob in plan.knobs.values():
        lines = list(_declaration(knob, job))
        if _is_exact(lines, knob, rungs, job):
            knobs += lines
        else:
            remarks += [f"{knob.name} is found on each run, so it needs no entry:", *lines]
    remarks += [line for text in plan.missing.values() for line in textwrap.wrap(text, _WIDTH)]
    parts = [
        _commented([f"The ladder for: {shlex.join(mask_command(job.argv))}"]),
        _commented(["After a failure, safe-train takes the first unused rung that can help."]),
        "",
        *([_commented(["Where the settings live."]), "knobs:", *knobs, ""] if knobs else []),
        *([_commented(remarks), ""] if remarks else []),
        rungs,
        *_SCALE_RUNGS,
    ]
    missing = [plan.missing[BATCH_SIZE]] if BATCH_SIZE in plan.missing else []
    return "\n".join(parts) + "\n", [*plan.warnings, *missing]


def _declaration(knob: Knob, job: Job) -> Iterator[str]:
    yield f"  {knob.name}:"
    for binding in knob.bindings:
        yaml, fact = as_yaml(binding, job.folder), _one_line(f"{binding.place} is {binding.original}")
        yield f"    - {yaml}  # {fact}" if yaml else f"    # {fact}"
    for binding in (binding for group in knob.fallbacks for binding in group):
        yield _one_line(f"    # If that is ignored: {binding.place} is {binding.original}")


def _is_exact(lines: list[str], knob: Knob, rungs: str, job: Job) -> bool:
    """Whether the declaration gives just what discovery gives. If not, it is better left out."""
    try:
        text = "\n".join(["knobs:", *lines, rungs, "  - input_scale: 0.5"])
        again = make_plan(parse_ladder(text, "", job.folder), job).knobs.get(knob.name)
    except UserError:
        return False
    return again == knob


def _commented(lines: list[str]) -> str:
    return "\n".join(f"# {_one_line(line)}" for line in lines)


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
