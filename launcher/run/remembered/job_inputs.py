"""What a job was seen to be made of. Remembered settings hold only while all of it is the same."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from launcher.inside.safe_train_inside.observer.sources import checksum
from launcher.model.job import Job
from launcher.model.traces import Traces
from launcher.run.remembered.fingerprint import relevant_arguments

_MOST_ENTRIES = 2000
# They differ from run to run, and do not size the work.
_PASSING = ("SAFE_TRAIN_", "SLURM_", "CUDA_", "MASTER_", "WANDB_", "SSH_", "OLDPWD", "TMPDIR")


def job_inputs(job: Job, traces: Traces, before: dict[str, int | None]) -> dict[str, int | None]:
    """`before` is `named_data` from before the run. What has changed since then is the job's output."""
    sources = {path: each for seen in traces.sources.values() for path, each in seen.items()}
    facts = {f"file:{path}": each for path, each in sources.items() if path not in traces.written}
    facts = {key: each for key, each in facts.items() if ".safe-train-" not in key}
    names = [name for name in traces.variables if not name.startswith(_PASSING)]
    facts |= _measured((f"variable:{name}" for name in names), job)
    after = _measured(before, job)
    outputs = [
        key for key in before if any(path.startswith(key.partition(":")[2]) for path in traces.written)
    ]
    return facts | {key: size for key, size in before.items() if after[key] == size and key not in outputs}


def named_data(job: Job) -> dict[str, int | None]:
    words = [word.rpartition("=")[2] for word in relevant_arguments(job.argv)[1:]]
    paths = [os.path.abspath(job.folder / os.path.expanduser(word)) for word in words if word.strip("/\\.")]
    return _measured((f"size:{path}" for path in paths if os.path.exists(path)), job)


def still_holds(makeup: dict[str, int | None], job: Job) -> bool:
    return _measured(makeup, job) == makeup


def _measured(keys: Iterable[str], job: Job) -> dict[str, int | None]:
    def measure(kind: str, _: str, name: str) -> int | None:
        if kind == "variable":  # only a checksum, since it may be a secret
            return zlib.crc32(os.fsencode(job.env[name])) if name in job.env else None
        return checksum(name) if kind == "file" else _size(name)

    return {key: measure(*key.partition(":")) for key in keys}


def _size(path: str) -> int | None:
    """Of a file, or of the first files in a folder, since a data set may hold millions."""
    with suppress(OSError, ValueError):
        if not os.path.isdir(path):
            return os.path.getsize(path)
        files = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        return sum(map(os.path.getsize, islice(files, _MOST_ENTRIES)))
    return None
