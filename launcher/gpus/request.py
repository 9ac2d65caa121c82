"""How many cards a job gets, and on what terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

GpuCount = int | Literal["all", "none"]

# Set for each rank by torchrun, Open MPI and MPICH. Such a rank picks its own card among all.
_RANK_VARIABLES = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID")


@dataclass(frozen=True)
class Request:
    count: int | None  # None: all that are allowed
    reason: str = ""  # why it is not the usual one card
    strict: bool = False  # the user typed the count, so fewer cards will not do
    allotted: bool = False  # a scheduler chose the cards: no lease, no wait, no change


def make_request(asked: GpuCount | None, planned: int | None, reason: str, env: Mapping[str, str]) -> Request:
    if asked == "none":
        return Request(0)
    if isinstance(asked, int):
        return Request(asked, strict=True)
    if "SLURM_JOB_ID" in env:
        return Request(None, "allotted by Slurm", allotted=True)
    if any(name in env for name in _RANK_VARIABLES):
        return Request(None, "this is one rank of a distributed job", allotted=True)
    return Request(None) if asked == "all" else Request(planned, reason)
