"""Says in a ladder's own words where a knob lives, or might."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from launcher.command.files import shown
from launcher.discovery.setting import Setting
from launcher.model.job import Binding
from launcher.settings.configs.place import ConfigKey
from launcher.settings.constants import SourceValue
from launcher.settings.places import Arg, Flag, Variable

_MOST_CHOICES = 4


def as_yaml(binding: Binding, folder: Path) -> str | None:
    """None for a place that no declaration can name."""
    place = binding.place
    keys: dict[str, object]
    if isinstance(place, SourceValue):
        keys = {"python": place.file, "name": place.name}
    elif isinstance(place, ConfigKey):
        keys = {"file": shown(place.path, folder), "key": place.key}
    elif isinstance(place, Flag) and place.flag.startswith("-"):
        keys = {"flag": place.flag}
    elif isinstance(place, Arg):
        keys = {"arg": place.key}
    elif isinstance(place, Variable):
        keys = {"env": place.name}
    else:
        return None
    keys |= {"multiple_of": binding.multiple_of} if binding.multiple_of else {}
    return "{" + ", ".join(f"{key}: {_scalar(str(value))}" for key, value in keys.items()) + "}"


def choices(name: str, settings: Sequence[Setting], folder: Path) -> list[str]:
    """A ladder's line for each setting."""
    found = [(each, as_yaml(Binding(each.place, each.text), folder)) for each in settings[:_MOST_CHOICES]]
    lines = []
    for setting, yaml in found:
        if yaml:
            # One name may be given several values, and only the user knows which is in force.
            start = f", start: {setting.count}" * bool(
                setting.count and [text for _, text in found].count(yaml) > 1
            )
            lines.append(
                f"`knobs: {{{name}: {yaml[:-1]}{start}}}}}` for {setting.place}, which is {setting.text}"
            )
    return lines


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w./+-]+", text) else json.dumps(text, ensure_ascii=False)


def not_found(name: str, reason: str = "", choices: Sequence[str] = (), has_run: bool = False) -> str:
    """Says that the rungs for a knob may be passed over, with the YAML that would settle it."""
    how = "by reading the job" + " or by watching it" * has_run
    head = f"{name} was not found {how}{f': {reason}' if reason else ''}."
    examples = [
        f"`knobs: {{{name}: {{flag: --FLAG}}}}`",
        "with `{file: PATH, key: KEY}`",
        "`{python: PATH, name: NAME}`",
    ]
    return f"{head} Name its place in safe-train.yaml: {' or '.join(choices or examples)}."
