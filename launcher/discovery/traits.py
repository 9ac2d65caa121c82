"""What the source shows of how a job trains."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

# CUDA_VISIBLE_DEVICES; how many cards; which, as in `cuda:1`; or a sign that the job may use any of them.
Kind = Literal["visible", "count", "numbers", "several"]


class Guard(NamedTuple):
    """The job comes to a branch only if this setting is true, or above the number."""

    name: str
    above: int = 0
    switch: bool = False  # it is false unless its flag is typed


class CardValue(NamedTuple):
    """Something that the source says about its cards."""

    kind: Kind
    where: str
    text: str | None  # None if the source does not hold it
    name: str = ""  # the setting that it comes from
    guards: tuple[Guard, ...] = ()


@dataclass(frozen=True)
class Traits:
    card_values: tuple[CardValue, ...] = ()
    batch_per_gpu: str = ""  # the sign that its effective batch grows with the cards that it sees
    splits_batch: bool = False  # among its cards
    loads_config: bool = False
    derives_accumulation: bool = False  # from the batch, so that setting both would count twice
