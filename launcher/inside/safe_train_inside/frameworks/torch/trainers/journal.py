"""The checkpoints that a training has written, for the next attempt to go on from.

Each process keeps one file for each training and attempt. A later attempt only reads it,
so that all ranks come to the same choice without asking each other.
"""

import hashlib
import json
import os
import re
import sys
import time
from collections import Counter
from typing import Any, Dict, List, Optional, Sequence

from .... import events
from ....observer.progress import progress
from ....protocol import JobConfig, Resumed, keeps
from . import batches, randomness, state

FORMAT = 1
ABOUT_THE_BATCH = re.compile(r"batch|accum|\bbs\b|^-b$|(gradient|activation)_checkpointing", re.IGNORECASE)
_KEPT = 4
_FROZEN = "which weights are frozen"
_SEARCHES = ("optuna", "ray", "hyperopt")
Entry = Dict[str, Any]
_begun: "Counter[str]" = Counter()


class Journal:
    """`settings` tell this training from the job's others. `owners` may keep state that no checkpoint has."""

    def __init__(
        self, job_config: JobConfig, model: Any, settings: Any, rank: int, owners: Sequence[Any]
    ) -> None:
        self._least, self._rank, self._owners = job_config.fidelity, rank, owners
        self._folder = os.path.join(job_config.backup, "trainers")
        self._attempt = int(os.environ.get("SAFE_TRAIN_ATTEMPT", 1))
        self._key = _identity(model, settings)
        self._name = f"{self._key}-{self._attempt}-{rank}-{os.getpid()}.json"
        self._model = model
        self._at_start: Optional[Dict[str, str]] = None
        self._entries: List[Entry] = []
        self._resumed: Optional[Entry] = None
        self.waiting = True  # for the first step, or for the one that follows a checkpoint
        self._write()

    def choose(self) -> Optional[Entry]:
        """The newest checkpoint of an earlier attempt that is whole, if going on from it is allowed."""
        names = [name[:-5].split("-") for name in os.listdir(self._folder) if name.endswith(".json")]
        files = [(int(attempt), int(rank), pid) for key, attempt, rank, pid in names if key == self._key]
        if len({each[:2] for each in files}) < len(files):
            return None  # several processes trained alike, and nothing says whose checkpoint is whose
        earlier = sorted((each for each in files if each[0] < self._attempt), reverse=True)
        entries = [
            (rank, entry) for attempt, rank, pid in earlier for entry in self._read(attempt, rank, pid)
        ]
        entry = next((entry for rank, entry in entries if not rank and _is_whole(entry)), None)
        if entry is None:
            return None
        if _FROZEN in entry["unsaved"]:
            self.decline(f"its checkpoint does not hold {_FROZEN}")
            return None
        if not keeps("unverified" if entry["unsaved"] else "equivalent", self._least):
            lack = (
                f"does not hold {entry['unsaved'][0]}" if entry["unsaved"] else "may not give the same bits"
            )
            self.decline(f"its checkpoint {lack}, and the fidelity must be {self._least}")
            return None
        same = ("path", "step", "attempt")
        own = (
            each for rank, each in entries if rank == self._rank and all(each[k] == entry[k] for k in same)
        )
        return next(own, {**entry, "next": None, "random": None})

    def decline(self, why: str) -> None:
        if not self._rank:
            events.say(f"The training starts again, since {why}.")

    def resume(self, entry: Entry, step: int) -> None:
        self._resumed = {**entry, "step": step}
        progress.steps += step
        if not self._rank:
            events.say(f"Going on from {entry['path']}, at step {step}.")

    def saved(self, path: str, step: int, **facts: Any) -> None:
        """It is called once the trainer has finished writing."""
        self.end()
        path = os.path.abspath(path)
        stamps = _stamps(path)
        if self._at_start and (stamps or self._rank):
            unsaved = state.differences(self._at_start, self._own_state())
            entry = dict(facts, path=path, step=step, stamps=stamps, time=time.time(), next=None)
            entry.update(unsaved=unsaved, attempt=self._attempt)
            self._entries = [entry, *(each for each in self._entries if each["path"] != entry["path"])][
                :_KEPT
            ]
            self.waiting = True
            self._write()

    def finished(self) -> None:
        """An `early` checkpoint has the last weights, but skips the end of its epoch. Now that is done."""
        for entry in self._entries:
            entry["early"] = False
        self._write()

    def stepping(self, batch: Any, optimisers: Sequence[Any]) -> None:
        """Notes what the step after a checkpoint begins with. A resume that begins with the same is exact."""
        self.waiting = False
        self._at_start = self._at_start or self._own_state()
        if not (self._resumed or self._entries):
            return
        drawn = [state.checksum(tensor) for _, tensor in batches.tensors(batch)]
        now = {
            "draws": _digest([drawn, randomness.get()]) if any(drawn) else None,
            "rates": [repr(group.get("lr")) for each in optimisers for group in each.param_groups],
        }
        if self._resumed:
            self.end(now)
            return
        for entry in self._entries:
            if entry["step"] == self._entries[0]["step"]:
                entry["next"] = now
        self._write()

    def end(self, now: Optional[Dict[str, Any]] = None) -> None:
        """Reports the resume, if there was one."""
        entry, self._resumed = self._resumed, None
        if entry is None:
            return
        then, name = entry["next"], os.path.basename(entry["path"])
        if entry["unsaved"]:
            fidelity, remark = (
                "unverified",
                f"The checkpoint does not hold {', '.join(entry['unsaved'][:3])}.",
            )
        elif now and then and now["rates"] != then["rates"]:
            fidelity, remark = (
                "changed",
                "The learning rate was not the one that the earlier attempt had there.",
            )
        elif (now and now["draws"] and now == then) or (entry["last"] and not now):
            fidelity, remark = "exact", ""
        else:
            fidelity, remark = "equivalent", "The random draws after it may have been other ones."
        say = f"It went on from {name}, at step {entry['step']}. {remark}".strip()
        events.send(
            Resumed(
                fidelity=fidelity, step=entry["step"], saved=entry["time"], files=[entry["path"]], say=say
            )
        )

    def _own_state(self) -> Dict[str, str]:
        own = {name: text for owner in self._owners for name, text in state.numbers(owner).items()}
        return {**own, _FROZEN: _digest([weight.requires_grad for weight in self._model.parameters()])}

    def _read(self, attempt: int, rank: int, pid: str) -> List[Entry]:
        with open(os.path.join(self._folder, f"{self._key}-{attempt}-{rank}-{pid}.json")) as file:
            stored = json.load(file)
        return list(stored["checkpoints"]) if stored["format"] == FORMAT else []

    def _write(self) -> None:
        os.makedirs(self._folder, exist_ok=True)
        path = os.path.join(self._folder, self._name)
        with open(path + ".new", "w") as file:
            json.dump({"format": FORMAT, "checkpoints": self._entries}, file)
        os.replace(path + ".new", path)


def may_resume(job_config: JobConfig) -> bool:
    """A search draws its trials anew, and other machines have their own attempts."""
    frame: Any = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).split(".")[0] not in _SEARCHES:
        frame = frame.f_back
    ranks = os.environ.get("WORLD_SIZE")
    return bool(job_config.backup) and not frame and os.environ.get("LOCAL_WORLD_SIZE", ranks) == ranks


def plain_settings(values: Any) -> Dict[str, str]:
    """Those that are numbers and do not move with the batch. Texts may name a new folder at each start."""
    return {
        str(name): repr(value)
        for name, value in values.items()
        if isinstance(value, (int, float)) and not ABOUT_THE_BATCH.search(str(name))
    }


def _identity(model: Any, settings: Any) -> str:
    # Lightning starts its other ranks with arguments of its own for Hydra.
    words = [word for word in sys.argv[1:] if not word.startswith("hydra.")]
    kept = [
        word
        for before, word in zip(["", *words], words)
        if not ABOUT_THE_BATCH.search(word.split("=")[0])
        and not (before.startswith("-") and "=" not in before and ABOUT_THE_BATCH.search(before))
        and not word.startswith("--local")
    ]
    lazy = sys.modules["torch"].nn.parameter.UninitializedParameter
    names = [(name, isinstance(each, lazy) or each.shape) for name, each in model.named_parameters()]
    key = _digest([os.path.basename(sys.argv[0]), kept, type(model).__name__, names, settings])
    _begun[key] += 1
    return f"{key}.{_begun[key]}"


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _stamps(path: str) -> List[List[Any]]:
    """They differ once the checkpoint is written again. Other ranks may still be adding random states."""
    names = sorted(os.listdir(path)) if os.path.isdir(path) else [""] * os.path.isfile(path)
    files = [os.path.join(path, name) if name else path for name in names if "rng_state_" not in name]
    return [[file, status.st_size, status.st_mtime_ns] for file, status in zip(files, map(os.stat, files))]


def _is_whole(entry: Entry) -> bool:
    """A script may add files to a checkpoint's folder."""
    stamps = _stamps(entry["path"])
    return not entry.get("early") and all(each in stamps for each in entry["stamps"])
