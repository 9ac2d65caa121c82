"""Shows what a run would do, and starts nothing."""

import shlex
from collections.abc import Iterator
from itertools import pairwise

from launcher.decision.steps import served_kinds, take
from launcher.model.job import Launch, Plan
from launcher.model.settings import Settings
from launcher.record.secrets import mask_command
from launcher.remedies.remedy import PassedOver, Situation
from launcher.remedies.table import remedy
from launcher.run.attempt.environment import attempt_environment, with_defaults
from launcher.run.gpu_assignment import with_cards
from launcher.run.narration import describe_cards
from launcher.run.options import Options
from launcher.run.remembering import EarlierRuns
from launcher.run.setup import Setup, set_up
from launcher.settings.launch import describe_changes, make_launch
from launcher.system.console import printable, warn

_MOST_REPEATS = 12


def show_dry_run(options: Options, command: list[str]) -> int:
    setup = set_up(options, command)
    for warning in setup.warnings:
        warn(warning)
    for line in describe_run(setup):
        print(printable(line))
    return 0


def describe_run(setup: Setup) -> Iterator[str]:
    reservation, job = setup.reservation, setup.job
    earlier = EarlierRuns(setup, warn)
    cards, obstacles = reservation.preview(earlier.need())
    argv = with_cards(job.argv, reservation, cards) if cards else job.argv
    yield f"Command: {shlex.join(mask_command(argv))}"
    if obstacles:
        yield "It would wait for a GPU:"
        yield from (f"  {obstacle}" for obstacle in obstacles)
    else:
        yield describe_cards(reservation, cards)
    visible = reservation.visible(cards)
    env = attempt_environment(job.env, Launch(job.argv), run_id="ID", number=1, visible=visible, cards=cards)
    yield "Environment: " + " ".join(
        f"{name}={text}" for name, text in env.items() if job.env.get(name) != text
    )
    setup = setup._replace(plan=earlier.plan(cards))
    yield from _knobs(setup.plan)
    remembered, source_run = earlier.recall(cards)
    if changes := describe_changes(setup.ladder, setup.plan, Settings(), remembered):
        yield f"Remembered from run {source_run}, unless --fresh: {'; '.join(changes)}"
    yield f"Ladder: {setup.ladder.source}. Each rung keeps the changes of those taken before it."
    yield from _rungs(setup, len(cards) or 1)


def _knobs(plan: Plan) -> Iterator[str]:
    yield "Knobs:" if plan.knobs or plan.missing else "Knobs: the ladder needs none."
    for name, knob in plan.knobs.items():
        for group, bindings in enumerate((knob.bindings, *knob.fallbacks)):
            for binding in bindings:
                role = ", if the above seems to be ignored" if group else ""
                yield f"  {name}: {binding.place} is {binding.original or 'not given'}{role}"
    yield from (f"  {name}: not found" for name in plan.missing)


def _rungs(setup: Setup, gpus: int) -> Iterator[str]:
    job, ladder, plan = setup.job, setup.ladder, setup.plan
    situation = Situation(ladder, plan, with_defaults(job.env), gpus)
    settings = Settings()
    for number, rung in enumerate(ladder.rungs, 1):
        yield f"  {number}. {rung}  [for {', '.join(sorted(served_kinds(rung)))}]"
        steps = [settings]
        try:
            while len(steps) <= (_MOST_REPEATS if rung.repeat and rung.changes else 1):
                steps.append(take(number, steps[-1], situation))
        except PassedOver as reason:
            if len(steps) == 1:
                yield f"       passed over: {reason}"
                continue
        if len(rung.changes) == 1 and (only := remedy(*rung.changes)).condition:
            series = ", ".join(str(step.knobs.get(only.name, 1)) for step in steps[1:])
            yield f"       {only.name} {series}: {only.condition}"
            continue
        for before, after in pairwise(steps):
            yield f"       {'; '.join(describe_changes(ladder, plan, before, after)) or 'only waits'}"
        argv, earlier = (make_launch(job, ladder, plan, each, 2).argv for each in (steps[1], settings))
        if argv != earlier:
            yield f"       first as: {shlex.join(mask_command(argv))}"
        settings = steps[-1]
