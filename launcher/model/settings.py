"""Where on its ladder an attempt stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from launcher.model.ladder import Ladder, Value

GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
RESUME = "resume"  # in `dropped`, it bars going on from our own backups


@dataclass(frozen=True)
class Settings:
    knobs: Mapping[str, Value] = field(default_factory=dict)
    rungs: tuple[int, ...] = ()  # those taken, numbered from 1
    fallbacks: Mapping[str, int] = field(default_factory=dict)  # knob -> further places in use
    dropped: Mapping[str, str] = field(default_factory=dict)  # knob -> why it is of no use
    hooks: bool = True  # False once the job has died inside them
    growth: bool = True  # False once TensorFlow's pool, grown in pieces, has had no room for what fits
    patient: bool = False  # it has come back to the host's memory, and goes on at any pace

    def without(self, reason: str, *names: str) -> "Settings":
        knobs = {name: value for name, value in self.knobs.items() if name not in names}
        return replace(self, knobs=knobs, dropped={**self.dropped, names[0]: reason})

    def env(self, ladder: Ladder) -> dict[str, str]:
        env = {name: text for number in self.rungs for name, text in ladder.rungs[number - 1].env.items()}
        return env if self.growth else {GROWTH: "false", **env}

    def args(self, ladder: Ladder) -> tuple[str, ...]:
        return tuple(word for number in dict.fromkeys(self.rungs) for word in ladder.rungs[number - 1].args)
