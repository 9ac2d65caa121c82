"""What makes two runs the same job: a fingerprint that is taken before it starts, and the inputs that it
was seen to use. Remembered settings hold only while both are the same.
"""

import json
import os
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from launcher.command.files import read_start
from launcher.inside.safe_train_inside.observer.sources import checksum
from launcher.model.job import Job, Plan
from launcher.model.traces import Traces
from launcher.settings.places import Variable

# Arguments that say how long to train, how fast to learn and where to write. Any other may matter.
_IRRELEVANT = re.compile(
    r"(?!(max|num|n)_)(.*[._])?(out|output|resume(_from(_checkpoint)?)?)|(.*[._])?(lr|learning_rate|weight_decay|wd|momentum|seed|epochs?|(max|train|warmup|total)_(steps|iters?)"
    r"|(log|logging|save|eval|print)_(steps|every|interval|freq)|patience|port|token|password|tags?|notes"
    r"|(run|exp|experiment|job)_?(name|id)|(out|output|log|logging|save|work|results?|checkpoint|ckpt)_?(dir|path)"
    r")"
)
_MEMORY_VARIABLES = re.compile(
    r"TF_(FORCE_GPU|GPU_|CPU_|CUDNN|DEVICE|USE_LEGACY)|XLA_|PYTORCH_|KERAS_BACKEND"
)
_LARGEST_SOURCE = 2**23
_MOST_ENTRIES = 2000
# They differ from run to run, and do not size the work.
_PASSING = ("SAFE_TRAIN_", "SLURM_", "CUDA_", "MASTER_", "WANDB_", "SSH_", "OLDPWD", "TMPDIR")


def relevant_arguments(argv: Sequence[str]) -> list[str]:
    kept: list[str] = []
    skip_value = False
    for word in argv:
        name, equals, _ = word.partition("=")
        named = bool(equals) or word.startswith("--")
        if named and _IRRELEVANT.fullmatch(name.lstrip("-+").lower().replace("-", "_")):
            skip_value = not equals
            continue
        if not skip_value or word.startswith("--"):
            kept.append(word)
        skip_value = False
    return kept


def fingerprint(job: Job, plan: Plan) -> str:
    """Changes with the folder, the relevant arguments and variables, and the text of scripts and configs."""
    places = [binding.place for knob in plan.knobs.values() for binding in knob.bindings]
    bound = {place.name for place in places if isinstance(place, Variable)}
    variables = {
        name: text for name, text in job.env.items() if name in bound or _MEMORY_VARIABLES.match(name)
    }
    scripts = [job.folder / word for word in job.argv if word.endswith((".py", ".sh", ".bat", ".ps1"))]
    files = sorted({os.path.abspath(path) for path in (*plan.sources, *scripts)})
    facts = [str(job.folder), relevant_arguments(job.argv), variables, [_file_digest(path) for path in files]]
    return _digest(json.dumps(facts, sort_keys=True).encode())


def _file_digest(path: str) -> str | None:
    return _digest(read_start(Path(path), _LARGEST_SOURCE)) if os.path.isfile(path) else None


def _digest(data: bytes) -> str:
    # Nobody forges these. It names stored files, and so cannot change.
    return f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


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
