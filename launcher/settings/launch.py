"""Applies settings to a job. It is pure: nothing is written or started here."""

from collections.abc import Iterable
from typing import Any

from launcher.inside.safe_train_inside.protocol import JobConfig
from launcher.model.job import Binding, Job, Launch, Plan
from launcher.model.ladder import EVALUATION_BATCH, Ladder
from launcher.model.settings import Settings
from launcher.record.secrets import MASK, is_secret, mask_command
from launcher.settings.amounts import rewrites


def make_launch(job: Job, ladder: Ladder, plan: Plan, settings: Settings, attempt: int) -> Launch:
    env = {f"SAFE_TRAIN_{name.upper()}": str(value) for name, value in settings.knobs.items()}
    env |= {name: numbered(text, attempt) for name, text in settings.env(ladder).items()}
    unbound = {name: value for name, value in settings.knobs.items() if name not in plan.knobs}
    launch = Launch(job.argv, env, JobConfig(settings=unbound))
    for _, binding, text in _edits(plan, settings):
        launch = binding.place.write(launch, text)
    return launch._replace(argv=(*launch.argv, *(numbered(word, attempt) for word in settings.args(ladder))))


def numbered(text: str, attempt: int) -> str:
    return text.replace("{attempt}", str(attempt))


def public_settings(ladder: Ladder, settings: Settings) -> dict[str, Any]:
    """The settings as the record and the summary show them."""
    env = {name: MASK if is_secret(name) else text for name, text in settings.env(ladder).items()}
    extras = {"env": env, "args": mask_command(settings.args(ladder))}
    return {**settings.knobs, **{name: value for name, value in extras.items() if value}}


def describe_changes(ladder: Ladder, plan: Plan, before: Settings, after: Settings) -> list[str]:
    """One line for each knob, variable or argument that differs, naming the exact places."""
    old_texts = {binding: text for _, binding, text in _edits(plan, before)}
    lines = []
    for name, value in after.knobs.items():
        places = [
            f"{binding.place} {old_texts.get(binding, binding.original) or 'unset'} -> {text}"
            for knob, binding, text in _edits(plan, after)
            if knob == name and old_texts.get(binding) != text
        ]
        old = before.knobs.get(name, plan.knobs[name].start if name in plan.knobs else None)
        if places or old != value:
            step = f"{name} {value}" if old in (None, value) else f"{name} {old} -> {value}"
            step = name if value is True else step
            lines.append(f"{step} ({', '.join(places)})" if places else step)
    lines += [f"{name} as it was" for name in before.knobs if name not in after.knobs]
    old_extras, extras = public_settings(ladder, before), public_settings(ladder, after)
    lines += [
        f"{k}={text}" for k, text in extras.get("env", {}).items() if old_extras.get("env", {}).get(k) != text
    ]
    if added := extras.get("args", [])[len(old_extras.get("args", [])) :]:
        lines.append(f"added arguments {' '.join(added)}")
    return lines


def _edits(plan: Plan, settings: Settings) -> Iterable[tuple[str, Binding, str]]:
    """An evaluation's batch may belong to two knobs, and then its own has the last word."""
    edits = {}
    for name, value in sorted(settings.knobs.items(), key=lambda each: each[0] == EVALUATION_BATCH):
        if name in plan.knobs:
            for binding, text in rewrites(plan.knobs[name], value, settings.fallbacks.get(name, 0)):
                edits[binding.place] = name, binding, text
    return edits.values()
