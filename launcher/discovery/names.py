"""What the name of a setting says about it."""

import re
from enum import Enum, IntEnum, auto
from functools import cache

_EVALUATION = re.compile(r"val|valid\w*|eval\w*|test\w*|dev|infer\w*|predict\w*|pred|valset|valloader|export")
_TRAINING = re.compile(r"train|training|trainset|trainloader|trn|fit")
_PER_CARD = {"micro", "per", "gpu", "device", "replica", "local", "rank", "core", "process", "worker"}
_WHOLE = {"global", "total"}
_NEUTRAL = {"mini", "default", "data", "loader", "dataloader", "safe"}
_BATCH = {
    "batchsize",
    "batch",
    "bs",
    "bsz",
    "bsize",
    "batchsz",
    "mbsize",
    "minibatch",
    "minibatchsize",
    "microbatchsize",
}
_EXAMPLES_PER_CARD = re.compile(r"(images|imgs|ims|samples|videos)pergpu")
_ACCUMULATION = re.compile(
    r"(num|n)?(grad(ient)?s?)?(accum|accumulation|accumulate|accumulations|accumulative)(grad(ient)?s?)?"
    r"(steps?|batches|iters?|counts|freq|every)?|(num)?grad(ient)?acc(steps?)?|updatefreq|itersize"
)


class Role(Enum):
    TRAINING = auto()
    EVALUATION = auto()


class Share(IntEnum):
    """Whose batch it is. The lower has more to do with one card's memory."""

    ONE_CARD = 0
    PLAIN = 1
    ALL_CARDS = 2


@cache
def words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name))


def squeezed(name: str) -> str:
    """The same for `Batch-Size`, `batchSize` and `BATCH_SIZE`."""
    return "".join(words(name))


def role_of(*names: str) -> Role | None:
    """By the first of the names that speaks of only one."""
    for name in names:
        training = any(map(_TRAINING.fullmatch, words(name)))
        if training != any(map(_EVALUATION.fullmatch, words(name))):
            return Role.TRAINING if training else Role.EVALUATION
    return None


def without_role(name: str) -> list[str]:
    return [word for word in words(name) if not (_TRAINING.fullmatch(word) or _EVALUATION.fullmatch(word))]


@cache
def batch_share(name: str) -> Share | None:
    """None unless the whole name means a batch size, which `BATCH_SIZE_PER_IMAGE` does not."""
    parts = without_role(name)
    if _EXAMPLES_PER_CARD.fullmatch("".join(parts)):
        return Share.ONE_CARD
    if re.fullmatch(r"(ims|images|imgs|samples|examples) per batch", " ".join(parts)):
        return Share.ALL_CARDS if parts[0] == "ims" else Share.PLAIN
    core = [word for word in parts if word not in _PER_CARD | _WHOLE | _NEUTRAL]
    if "".join(core) not in _BATCH or "per batch" in " ".join(parts):
        return None
    if _PER_CARD.intersection(parts) or core[0].startswith("micro"):
        return Share.ONE_CARD
    return Share.ALL_CARDS if _WHOLE.intersection(parts) else Share.PLAIN


def is_batch(name: str) -> bool:
    return batch_share(name) is not None


def hints_at_batch(name: str) -> bool:
    return "batch" in name.lower() or not {"bs", "bsz", "bz", "mb"}.isdisjoint(words(name))


def is_accumulation(name: str) -> bool:
    return bool(_ACCUMULATION.fullmatch("".join(without_role(name))))
