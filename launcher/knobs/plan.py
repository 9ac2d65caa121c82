"""Joins a ladder and a job into a plan."""

import re

from launcher.errors import UserError
from launcher.knobs.amounts import has_number
from launcher.knobs.model import Binding, Job, Knob, Plan
from launcher.knobs.places import Arg, Flag, Variable
from launcher.ladder.model import BATCH_SIZE, INPUT_SCALE, MEMORY_FRACTION, MICRO_BATCHES, Declaration, Ladder
from launcher.units import parse_number

_BATCH_FLAG = re.compile(r"--?((per_device_)?train_)?(batch(_?size)?(_per_gpu)?|bs)")


def make_plan(ladder: Ladder, job: Job) -> Plan:
    knobs, missing = {}, {}
    for name in ladder.changed_knobs:
        if name in (MEMORY_FRACTION, MICRO_BATCHES):
            continue
        declarations = ladder.knobs.get(name, ())
        bindings = [binding for each in declarations if each.channel for binding in _bind(each, job)]
        if not bindings and name == BATCH_SIZE:
            bindings = _batch_flags(job)
        if bindings:
            knobs[name] = _knob(name, bindings, declarations, ladder)
        else:
            missing[name] = (
                f"{name} was not found. Add to safe-train.yaml:\nknobs:\n  {name}: {{flag: --FLAG}}"
            )
    processes = Flag("--nproc-per-node").read(job.argv) or Flag("--nproc_per_node").read(job.argv)
    if processes:
        gpus = int(processes) if processes.isdigit() else None
        return Plan(knobs, missing, gpus=gpus, gpus_reason=f"--nproc-per-node {processes}")
    return Plan(knobs, missing)


def _bind(declaration: Declaration, job: Job) -> list[Binding]:
    if declaration.channel == "file":
        from launcher.knobs.configs.declared import bind_file

        return bind_file(declaration, job)
    if declaration.channel == "python":
        from launcher.knobs.command.program import locate
        from launcher.knobs.source.declared import bind_python

        return bind_python(declaration, job, locate(job))
    return [_declared(declaration, job)]


def _declared(declaration: Declaration, job: Job) -> Binding:
    place: Flag | Arg | Variable
    if declaration.channel == "env":
        place, original = Variable(declaration.target), job.env.get(declaration.target)
    else:
        place = Flag(declaration.target) if declaration.channel == "flag" else Arg(declaration.target)
        original = place.read(job.argv)
    return Binding(place, original or declaration.start, declaration.min, declaration.multiple_of)


def _batch_flags(job: Job) -> list[Binding]:
    flags = [Flag(flag) for flag in dict.fromkeys(word.partition("=")[0] for word in job.argv)]
    flags = [flag for flag in flags if _BATCH_FLAG.fullmatch("--" + flag.flag[2:].lower().replace("-", "_"))]
    return [Binding(flag, text) for flag in flags if (text := flag.read(job.argv) or "").isdigit()]


def _knob(name: str, bindings: list[Binding], declarations: tuple[Declaration, ...], ladder: Ladder) -> Knob:
    original = bindings[0].original
    number = parse_number(original or "")
    if name == INPUT_SCALE:
        known = all(has_number(binding.original or "") for binding in bindings)
    else:
        changes = [rung.changes[name] for rung in ladder.rungs if name in rung.changes]
        known = number is not None or all(change.how == "set" for change in changes)
    if not known:
        raise UserError(
            f"{declarations[0].where}: the command gives no number for {bindings[0].place}, and the ladder "
            f"changes `{name}` relative to it. Put it on the command line, or add `start:` to the binding."
        )
    if name == INPUT_SCALE:
        return Knob(name, tuple(bindings), 1.0)
    return Knob(
        name,
        tuple(bindings),
        original if number is None else number,
        min=max((each.min for each in declarations if each.min is not None), default=None),
        multiple_of=max((each.multiple_of for each in declarations if each.multiple_of), default=None),
    )
