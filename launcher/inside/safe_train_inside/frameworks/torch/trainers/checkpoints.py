"""The index of the checkpoints that a training has written, for the next attempt to go on from.

1. Each process keeps one file for each training and attempt. A later attempt only reads it, so all ranks
   come to the same choice without asking each other.
2. A checkpoint is whole if the trainer finished writing it, and its files have not changed since.
"""

import hashlib
import json
import os
import re
import sys
from collections import ChainMap, Counter
from typing import Any, Callable, Dict, List, Mapping, Optional

from ....protocol import JobConfig
from ....rescue import resuming

FORMAT = 1
TITLE = "Going on from a checkpoint"
TROUBLE = "safe-train cannot resume this training"
_ABOUT_THE_BATCH = re.compile(r"batch|accum|\bbs\b|^-b$|(gradient|activation)_checkpointing", re.IGNORECASE)
_KEPT = 4
_FROZEN = "which weights are frozen"
Entry = Dict[str, Any]
_begun: "Counter[str]" = Counter()


def may_resume(job_config: JobConfig) -> bool:
    """Other machines have their own attempts."""
    ranks = os.environ.get("WORLD_SIZE")
    on_one_machine = os.environ.get("LOCAL_WORLD_SIZE", ranks) == ranks
    return bool(job_config.backup) and on_one_machine and not resuming.is_in_a_search()


class Checkpoints:
    """`settings` tell this training from the job's others: one mapping, or a list of them."""

    def __init__(self, job_config: JobConfig, model: Any, settings: Any, rank: int, ranks: int) -> None:
        self._model, self._rank = model, rank
        self._folder = os.path.join(job_config.backup, "trainers")
        self._attempt = int(os.environ.get("SAFE_TRAIN_ATTEMPT", 1))
        self._key = _key_of(model, settings)
        self._resume = resuming.Resume(job_config, _values_of(model, settings), rank, ranks)
        self._trainable: Optional[List[bool]] = None
        self._entries: List[Entry] = []
        self._write()

    def choose(self, refusal: Callable[[Entry], str], asked: bool) -> Optional[Entry]:
        """The newest whole checkpoint of an earlier attempt, unless there is a reason to begin again.

        `asked` says that the script names a checkpoint itself. With None it gets that one.
        """
        names = [name[:-5].split("-") for name in os.listdir(self._folder) if name.endswith(".json")]
        files = [(int(attempt), int(rank), pid) for key, attempt, rank, pid in names if key == self._key]
        if len({each[:2] for each in files}) < len(files):
            return None  # several processes trained alike, and nothing says whose checkpoint is whose
        earlier = sorted((each for each in files if each[0] < self._attempt), reverse=True)
        entries = [(file[1], entry) for file in earlier for entry in self._read(*file)]
        entry = next((entry for rank, entry in entries if not rank and _is_whole(entry)), None)
        if entry is None:
            return None
        lacks = f"its checkpoint does not hold {_FROZEN}" if _FROZEN in entry["unsaved"] else ""
        why = self._resume.refusal(entry, asked) or lacks or refusal(entry)
        if why:
            if not asked:
                self._resume.begin_again(why)
            return None
        same = ("path", "step", "attempt")
        own = (
            each for rank, each in entries if rank == self._rank and all(each[k] == entry[k] for k in same)
        )
        return next(own, {**entry, "random": None})

    def go_on(self, entry: Entry, step: int) -> None:
        where = f"{os.path.basename(entry['path'])}, at step {step}"
        self._resume.go_on({"saved": entry.get("time"), **entry}, where, step, files=[entry["path"]])

    def stepping(self, model: Any) -> None:
        self._model = model  # the Trainer's `model_init` makes it anew
        self._trainable = self._trainable or self._trainable_now()

    def saved(self, path: str, step: int, **facts: Any) -> None:
        """It is called once the trainer has finished writing."""
        path = os.path.abspath(path)
        stamps = _stamps(path)
        if self._trainable and (stamps or self._rank):
            entry = dict(facts, path=path, step=step, stamps=stamps, attempt=self._attempt)
            entry.update(self._resume.stamp(), unsaved=[_FROZEN] * (self._trainable != self._trainable_now()))
            self._entries = [entry, *(each for each in self._entries if each["path"] != path)][:_KEPT]
            self._write()

    def finished(self) -> None:
        """An `early` checkpoint has the last weights, but skips the end of its epoch. Now that is done."""
        for entry in self._entries:
            entry["early"] = False
        self._write()

    def _trainable_now(self) -> List[bool]:
        return [weight.requires_grad for weight in self._model.parameters()]

    def _path(self, *file: Any) -> str:
        return os.path.join(self._folder, "-".join(map(str, [self._key, *file])) + ".json")

    def _read(self, attempt: int, rank: int, pid: str) -> List[Entry]:
        with open(self._path(attempt, rank, pid)) as file:
            stored = json.load(file)
        return list(stored["checkpoints"]) if stored["format"] == FORMAT else []

    def _write(self) -> None:
        os.makedirs(self._folder, exist_ok=True)
        path = self._path(self._attempt, self._rank, os.getpid())
        with open(path + ".new", "w") as file:
            json.dump({"format": FORMAT, "checkpoints": self._entries}, file)
        os.replace(path + ".new", path)


def _values_of(model: Any, settings: Any) -> Mapping[str, Any]:
    """With those of the layers, such as a dropout's rate."""
    values = ChainMap(*settings) if isinstance(settings, list) else settings
    layers = [(type(each).__name__, re.sub(r"0x\w+", "", each.extra_repr())) for each in model.modules()]
    return {**values, "layers": int(resuming.digest(layers), 16)}


def _key_of(model: Any, settings: Any) -> str:
    """It names the training's files, and so is a part of the format. A rung may change the batch."""
    # Lightning starts its other ranks with arguments of its own for Hydra.
    words = [word for word in sys.argv[1:] if not word.startswith("hydra.")]
    kept = [
        word
        for before, word in zip(["", *words], words)
        if not _ABOUT_THE_BATCH.search(word.split("=")[0])
        and not (before.startswith("-") and "=" not in before and _ABOUT_THE_BATCH.search(before))
        and not word.startswith("--local")
    ]
    lazy = sys.modules["torch"].nn.parameter.UninitializedParameter
    shapes = [(name, isinstance(each, lazy) or each.shape) for name, each in model.named_parameters()]
    numbers = [*map(_numbers, settings)] if isinstance(settings, list) else _numbers(settings)
    text = json.dumps(
        [os.path.basename(sys.argv[0]), kept, type(model).__name__, shapes, numbers], sort_keys=True
    )
    key = hashlib.sha256(text.encode()).hexdigest()[:20]
    _begun[key] += 1
    return f"{key}.{_begun[key]}"


def _numbers(settings: Mapping[str, Any]) -> Dict[str, str]:
    return {
        str(name): repr(value)
        for name, value in settings.items()
        if isinstance(value, (int, float)) and not _ABOUT_THE_BATCH.search(str(name))
    }


def _stamps(path: str) -> List[List[Any]]:
    """They differ once the checkpoint is written again. Other ranks may still be adding random states."""
    names = sorted(os.listdir(path)) if os.path.isdir(path) else [""] * os.path.isfile(path)
    files = [os.path.join(path, name) if name else path for name in names if "rng_state_" not in name]
    return [[file, status.st_size, status.st_mtime_ns] for file, status in zip(files, map(os.stat, files))]


def _is_whole(entry: Entry) -> bool:
    """A script may add files to a checkpoint's folder."""
    stamps = _stamps(entry["path"])
    return not entry.get("early") and all(each in stamps for each in entry["stamps"])
