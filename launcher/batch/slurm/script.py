"""The batch script and the options for sbatch. The user's words stay text in both."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from launcher.batch.slurm.policy import Policy
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.run.options import Options
from launcher.units import Size

_GPU_OPTION = re.compile(r"--gres=.*\b(gpu|mps|shard)|--gpus|--tres-per-task=.*gpu|-G")
_GPU_VARIABLES = ("SBATCH_GRES", "SBATCH_GPUS", "SBATCH_GPUS_PER_NODE", "SBATCH_GPUS_PER_TASK")


@dataclass(frozen=True)
class Resources:
    """What is asked of Slurm, in its own spelling."""

    partition: str | None = None
    time: str | None = None
    memory: str | None = None
    cpus: int | None = None
    extra: tuple[str, ...] = ()
    policy: Policy = field(default_factory=Policy)


def ask_for_gpus(
    options: Options, planned: int | None, resources: Resources, env: Mapping[str, str]
) -> tuple[int, Options]:
    """How many GPUs we must ask Slurm for, and the run's options once Slurm has allotted them."""
    theirs = any(map(_GPU_OPTION.match, resources.extra))
    if options.gpus == "none" or theirs:
        return 0, options
    if isinstance(options.gpus, int):
        return options.gpus, replace(options, gpus=None)
    if any(env.get(name) for name in _GPU_VARIABLES):
        return 0, options
    if options.gpus == "all":
        raise UserError("Slurm needs a number of GPUs, not `all`. Give one, like --gpus 4.")
    return planned or 1, options


def sbatch_options(
    resources: Resources, gpus: int, name: str, output: Path, after: Sequence[str] = ()
) -> list[str]:
    """The user's own come last, where they win."""
    gres = [f"gpu:{gpus}"] if gpus else []
    # A second --gres would replace the first.
    gres += [option.removeprefix("--gres=") for option in resources.extra if option.startswith("--gres=")]
    extra = [option for option in resources.extra if not option.startswith("--gres=")]
    # So would a second --dependency.
    theirs = [option for option in extra if after and option.startswith("--dependency=")]
    extra = [option for option in extra if option not in theirs]
    dependency = ",".join([":".join(["afterok", *after]), *(option.partition("=")[2] for option in theirs)])
    chosen = {
        "job-name": re.sub(r"[^A-Za-z0-9_.+-]", "_", name)[:40],
        "output": _literal(str(output)),
        "open-mode": "append",
        "export": "ALL",
        "gres": ",".join(gres) or None,
        "partition": resources.partition,
        "time": resources.time,
        "mem": resources.memory,
        "cpus-per-task": resources.cpus,
        "dependency": dependency if after else None,
        "kill-on-invalid-dep": "yes" if after else None,
    }
    given = [f"--{option}={value}" for option, value in chosen.items() if value is not None]
    return ["--requeue" if resources.policy.requeues else "--no-requeue", *given, *extra]


def batch_script(
    launcher: Sequence[str], options: Options, command: Sequence[str], folder: Path, home: Path
) -> str:
    lines = [
        "#!/bin/bash",
        f"cd {quote(str(folder))} || exit {LAUNCHER_ERROR}",
        f"export SAFE_TRAIN_HOME={quote(str(home))}",
        # With exec, a signal for the batch script is one for the launcher.
        f"exec {_join(launcher)} \\",
        f"  {_join([*as_arguments(options)])} -- {_join(command)}",
    ]
    return "\n".join(lines) + "\n"


def as_arguments(options: Options) -> Iterator[str]:
    for each in fields(options):
        flag, value = "--" + each.name.replace("_", "-"), getattr(options, each.name)
        if value == each.default:
            continue
        if isinstance(value, Size):
            value = f"{value.share * 100:g}%" if value.share else f"{value.bytes / 1024:f}KiB"
        yield flag if value is True else f"{flag}={value}"


def quote(word: str) -> str:
    """Always one line: sbatch reads directives from the script's lines, even inside quotes."""
    if word.isprintable():
        return shlex.quote(word)
    plain = set(range(32, 127)) - set(b"'\\")
    return "$'" + "".join(chr(b) if b in plain else f"\\x{b:02x}" for b in os.fsencode(word)) + "'"


def _join(words: Sequence[str]) -> str:
    return " ".join(map(quote, words))


def _literal(path: str) -> str:
    """Slurm fills in %j and the like, unless the path has a backslash."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")
