"""What makes two runs the same job, as far as memory goes."""

import json
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress

from launcher.model.job import Job, Plan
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
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return _digest(file.read(_LARGEST_SOURCE))
    return None


def _digest(data: bytes) -> str:
    # Nobody forges these, and hashlib would load OpenSSL into every run.
    return f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"
