"""What the source shows of how a job trains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    several_gpus: str = ""  # the sign that hiding cards would change or break it
    splits_batch: bool = False  # among its cards
    uses_keras: bool = False
    loads_config: bool = False
    derives_accumulation: bool = False  # from the batch, so that setting both would count twice
