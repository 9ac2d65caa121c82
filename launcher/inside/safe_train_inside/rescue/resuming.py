"""Whether a training goes on from what an earlier attempt saved. The adapter saves and loads.

1. A resume is `unverified` at best, since the script may keep state that no checkpoint holds.
2. So a training begins again if that loses less work than `resume_after`, unless it is asked to resume.
3. A saved state goes only to a training with the same settings, whose script holds the same plain values.
   A value that differs for a harmless reason costs the resume, and never gives one trial another's weights.
4. A search draws its trials anew, so none of them is resumed.
"""

import hashlib
import inspect
import numbers
import os
import re
import sys
import time
import traceback
from collections import deque
from types import FrameType, ModuleType
from typing import Any, Dict, Iterator, Mapping, Optional, Sequence, Tuple

from .. import events
from ..observer.progress import progress
from ..observer.sources import is_project
from ..protocol import JobConfig, Resumed, keeps

FIDELITY = "unverified"
_SEARCHES = ("optuna", "ray", "hyperopt", "wandb", "keras_tuner", "kerastuner")
# What differs at every start, and what follows from the sizes that a rung may change.
_INCIDENTAL = re.compile(r"^_|attempt|elapsed|duration|(^|_)(time|timestamp|seconds|pid|port|memory)$", re.I)
_SIZES = re.compile(r"batch|accum|worker|steps|\b(b|bs)$", re.I)
_SIZE_RUNGS = ("SAFE_TRAIN_BATCH_SIZE", "SAFE_TRAIN_EVALUATION_BATCH_SIZE", "SAFE_TRAIN_LOADER_WORKERS")
# Any other text may name a new folder or run at each start.
_WORD = re.compile(r"[A-Za-z_ -]{1,40}$")
_HOLDERS = ("Namespace", "SimpleNamespace")
_LONGEST, _MOST_HOLDERS = 300, 200  # anything larger is data
Stamp = Mapping[str, Any]


class _Work:
    """The seconds since this process's first training began, with those that a resume has saved."""

    def __init__(self) -> None:
        self._began: Optional[float] = None

    def seconds(self) -> float:
        self._began = self._began or time.monotonic()
        return time.monotonic() - self._began

    def take_over(self, seconds: float) -> None:
        self._began = time.monotonic() - max(seconds, self.seconds())


_work = _Work()


class Resume:
    """For one training, as it begins. `settings` are its hyperparameters by name, and may be nested.

    Ranks must agree without asking each other, and their scripts hold different values. So where several
    share the training, only `settings` count, and only the first rank speaks.
    """

    def __init__(
        self, job_config: JobConfig, settings: Mapping[str, Any], rank: int = 0, ranks: int = 1
    ) -> None:
        self._job_config, self._rank = job_config, rank
        scopes = [settings, *(_script_scopes() if ranks == 1 else ())]
        self.values: Dict[str, str] = {}  # a digest of each, so that no secret is stored
        for name, value in _plain_values(scopes):
            self.values[name] = digest([self.values.get(name), value])
        _work.seconds()

    def stamp(self) -> Dict[str, Any]:
        """Plain data, to be stored with each saved state."""
        return {"values": self.values, "work": _work.seconds(), "saved": time.time()}

    def is_worth_saving(self) -> bool:
        """Whether a later attempt would go on from a state that is saved now."""
        return not self.refusal(self.stamp())

    def refusal(self, stamp: Stamp, asked: bool = False) -> str:
        """Why not to go on from a saved state, as the end of a sentence. Older stamps lack some fields.

        `asked` says that the script itself asks to resume.
        """
        job_config, then = self._job_config, stamp.get("values", {})
        if not keeps(FIDELITY, job_config.fidelity):
            return f"a resume cannot be verified, and the fidelity must be {job_config.fidelity}"
        if stamp.get("work", float("inf")) < job_config.resume_after and not asked:
            return "little work is lost that way"
        others = [name for name, value in self.values.items() if then.get(name, value) != value]
        if any(name in os.environ for name in _SIZE_RUNGS):
            others = [name for name in others if not _SIZES.search(name)]
        return f"`{others[0]}` has another value than in the earlier attempt" if others else ""

    def begin_again(self, why: str) -> None:
        if not self._rank:
            events.say(f"The training starts again, since {why}.")

    def go_on(self, stamp: Stamp, where: str, step: Optional[int], **fields: Any) -> None:
        """`where` follows "went on from". `step` counts this training's updates. `fields` are the event's."""
        _work.take_over(stamp.get("work", 0))
        progress.steps += step or 0
        say = f"It went on from {where}, so a running average or the like in the script began anew there."
        if not self._rank:
            events.say(f"Going on from {where}.")
        events.send(Resumed(fidelity=FIDELITY, step=step, saved=stamp.get("saved"), say=say, **fields))


def is_in_a_search() -> bool:
    return any(str(frame.f_globals.get("__name__")).partition(".")[0] in _SEARCHES for frame in _callers())


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode("utf-8", "replace")).hexdigest()[:12]


def _callers() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe()))


def _script_scopes() -> Iterator[Mapping[str, Any]]:
    for frame in _callers():
        if is_project(frame.f_code.co_filename):
            yield frame.f_globals
            yield _locals_of(frame)


def _locals_of(frame: FrameType) -> Mapping[str, Any]:
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return {}
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    # Asking refills the dictionary that `locals()` gives, and that would keep deleted models alive.
    if {"locals", "vars", "exec", "eval"}.intersection(frame.f_code.co_names) or frame.f_trace:
        return {}
    shared = frame.f_locals
    variables = dict(shared)
    shared.clear()
    return variables


def _plain_values(scopes: Sequence[Mapping[Any, Any]]) -> Iterator[Tuple[str, str]]:
    """The shallowest first. It goes by each value's type alone, and so runs none of the script's code."""
    waiting, seen = deque(("", scope) for scope in scopes), set(map(id, scopes))
    while waiting:
        prefix, scope = waiting.popleft()
        for name, value in list(scope.items()):
            kind = type(value)
            if type(name) not in (str, int) or _INCIDENTAL.search(str(name)) or _is_a_time(value):
                continue
            if issubclass(kind, (numbers.Number, type(None))) or (
                issubclass(kind, str) and _WORD.match(value)
            ):
                yield f"{prefix}{name}", str(value)
            elif id(value) not in seen and len(seen) < _MOST_HOLDERS and _contents(value):
                seen.add(id(value))
                waiting.append((f"{prefix}{name}.", _contents(value)))


def _is_a_time(value: Any) -> bool:
    return type(value) is float and any(now / 2 < value <= now for now in (time.time(), time.monotonic()))


def _contents(value: Any) -> Mapping[Any, Any]:
    """Of what may hold settings. A list is left out, since it mostly gathers results."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict(dict.items(value)) if dict.__len__(value) < _LONGEST else {}
    if kind is tuple:
        return dict(enumerate(value)) if len(value) < _LONGEST else {}
    module: Any = (
        value if kind is ModuleType else sys.modules.get((value if kind is type else kind).__module__)
    )
    is_own = type(module) is ModuleType and is_project(vars(module).get("__file__") or "<frozen>")
    return vars(value) if (is_own or kind.__name__ in _HOLDERS) and kind.__dictoffset__ else {}
