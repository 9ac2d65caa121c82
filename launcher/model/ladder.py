"""A ladder, once it has been read and checked."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from launcher.model.failure import Kind, Signature

Value = bool | int | float | str

BATCH_SIZE = "batch_size"
INPUT_SCALE = "input_scale"
MEMORY_FRACTION = "memory_fraction"
UNIFIED_MEMORY = "unified_memory"
# The evaluation's own batch. No rung names it: a batch_size rung lowers it when the evaluation failed.
EVALUATION_BATCH = "evaluation_batch_size"
# The workers of PyTorch's DataLoader. Without a binding they are set at the loader.
LOADER_WORKERS = "loader_workers"
# The script's own gradient accumulation. No rung sets it: it rises as the batch falls.
ACCUMULATION = "accumulation"

Channel = Literal["flag", "arg", "env", "file", "python"]


class Change(NamedTuple):
    how: Literal["set", "percent", "halve", "double"]
    value: Value = 0

    def __str__(self) -> str:
        return {"set": str(self.value).replace("True", "true"), "percent": f"{self.value}%"}.get(
            self.how, self.how
        )


class Rung(NamedTuple):
    changes: Mapping[str, Change] = {}
    env: Mapping[str, str] = {}
    args: tuple[str, ...] = ()
    wait: float = 0
    when: frozenset[Kind] | None = None
    repeat: bool = False

    def __str__(self) -> str:
        parts = [f"{name}: {change}" for name, change in self.changes.items()]
        parts += [f"env: {name}" for name in self.env]
        parts += ["args"] * bool(self.args) + ["wait"] * bool(self.wait)
        return ", ".join(parts)


class Declaration(NamedTuple):
    """One entry under `knobs:`. Without a channel it only sets limits on a knob that is discovered."""

    where: str  # the ladder's file and line, for errors
    channel: Channel | None = None
    target: str = ""  # the flag, key, variable or path
    names: tuple[str, ...] = ()  # the `key:` of a file, or the `name:` in Python source
    start: str | None = None
    min: float | None = None
    multiple_of: int | None = None
    optional: bool = False  # may match nothing, as in a preset that serves several versions


class Limits(NamedTuple):
    """When an attempt is ended. Times are seconds."""

    hang_grace: float = 60
    stop_grace: float = 30
    stall_timeout: float | None = None
    deadline: float | None = None
    stop_on_signature: bool = False


class Resume(NamedTuple):
    """Either a checkpoint pattern with the arguments that load one, or Keras's own backup."""

    checkpoint: str = ""
    args: tuple[str, ...] = ()
    keras: bool = False


class Notice(NamedTuple):
    """One entry under `notify:`: an Apprise URL or a command."""

    url: str = ""
    command: tuple[str, ...] = ()
    on: frozenset[str] = frozenset({"success", "rescue", "failure"})


class Ladder(NamedTuple):
    source: str = ""
    rungs: tuple[Rung, ...] = ()
    knobs: Mapping[str, tuple[Declaration, ...]] = {}
    limits: Limits = Limits()
    signatures: tuple[Signature, ...] = ()
    silence: frozenset[str] = frozenset()
    retry_args: tuple[str, ...] = ()
    before_retry: tuple[str, ...] = ()
    protect: tuple[str, ...] | None = ()  # more paths to protect; None switches protection off
    resume: Resume | None = None
    backup: bool = True  # a framework's training is resumed, unless `resume` says how or is off
    resume_after: float = 600  # seconds; a restart that would lose less work than this begins again
    finish_within: float = 12 * 3600  # seconds that a slow exact rescue may take
    notify: tuple[Notice, ...] = ()
    fidelity: str = "any"  # the least that a rescue must keep
    hooks: bool = True

    @property
    def changed_knobs(self) -> list[str]:
        """The knobs that some rung changes, in order of first use."""
        return list(dict.fromkeys(name for rung in self.rungs for name in rung.changes))
