"""A sweep's grid, and how its values are filled in. It is pure."""

import csv
import itertools
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from launcher.batch.queue.entry import Order
from launcher.command.program import program_name
from launcher.errors import UserError

MOST_JOBS = 1000
Values = Mapping[str, str]
_KEY = r"[^\W\d][\w.-]*"
_PLACE = re.compile(rf"(?<!\$)\{{({_KEY})\}}")  # ${name} is a shell's or Hydra's
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish", "cmd", "powershell", "pwsh")
_RUNS_TEXT = re.compile(r"-[a-z]*c|/c|-command", re.IGNORECASE)


def read_grid(axes: Sequence[str]) -> dict[str, list[str]]:
    """Each is KEY=A,B,... A value that holds a comma stands in double quotes."""
    grid: dict[str, list[str]] = {}
    for axis in axes:
        key, _, text = axis.partition("=")
        try:
            values = next(csv.reader([text], strict=True, skipinitialspace=True))
        except csv.Error:
            values = []
        if not re.fullmatch(_KEY, key) or not values or "" in values:
            raise UserError(f"--grid: `{axis}` is not a key with its values. Write it like lr=0.1,0.01.")
        if key in grid:
            raise UserError(f"--grid: `{key}` is given twice. List all its values at once: {key}=A,B,C")
        if len(set(values)) < len(values):
            raise UserError(f"--grid: `{key}` has the same value twice. Remove the repeat.")
        grid[key] = values
    return grid


def combinations(grid: Mapping[str, Sequence[str]], times: int = 1) -> list[dict[str, str]]:
    """The last key changes fastest. Each combination is to make `times` jobs."""
    if (count := times * math.prod(map(len, grid.values()))) > MOST_JOBS:
        raise UserError(
            f"That makes {count:,} jobs, and one command may add {MOST_JOBS:,}. Use fewer values."
        )
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def keys_in(texts: Sequence[str]) -> set[str]:
    return {key for text in texts for key in _PLACE.findall(text)}


def fill(text: str, values: Values) -> str:
    """In one pass, so braces within a value stay. So do braces that name no key."""
    return _PLACE.sub(lambda match: values.get(match[1], match[0]), text)


def filled(order: Order, values: Values) -> Order:
    job, options = order.job, order.options
    _refuse_shell_syntax(job.argv, values)
    ladder = options.ladder and fill(options.ladder, values)
    report = options.report and Path(fill(str(options.report), values))
    job = job._replace(argv=tuple(fill(word, values) for word in job.argv))
    return Order(job, replace(options, ladder=ladder, report=report))


def _refuse_shell_syntax(argv: Sequence[str], values: Values) -> None:
    """The text after `sh -c` is a program, and a value must not become part of one."""
    shell = next((at for at, word in enumerate(argv) if program_name(word) in _SHELLS), len(argv))
    scripts = (word for flag, word in itertools.pairwise(argv[shell:]) if _RUNS_TEXT.fullmatch(flag))
    for key in sorted(keys_in([next(scripts, "")]) & values.keys()):
        if shlex.quote(values[key]) != values[key]:
            raise UserError(
                f"A value of `{key}` holds characters that {argv[shell]} would act on. "
                f"""Pass it as an argument: sh -c 'python train.py "$1"' sh {{{key}}}"""
            )
