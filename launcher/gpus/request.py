"""How many cards a job gets, and on what terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from launcher.model.job import NamedGpus, Plan

GpuCount = int | Literal["all", "none"]

# Set for each rank by torchrun, Open MPI and MPICH. Such a rank picks its own card among all.
_RANK_VARIABLES = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID")


@dataclass(frozen=True)
class Request:
    count: int | None  # None: all that are allowed
    reason: str = ""  # why it is not the usual one card
    strict: bool = False  # the user typed the count, so fewer cards will not do
    allotted: bool = False  # a scheduler chose the cards: no lease, no wait, no change
    named: NamedGpus | None = None  # the job gets these, whatever the count
    by_number: bool = False  # the command is told which card to take, so none is hidden
    mistake: str | None = None


def make_request(asked: GpuCount | None, plan: Plan, env: Mapping[str, str]) -> Request:
    # No option of ours can keep a job from the cards that it writes into the variable.
    named = plan.named_gpus if plan.named_gpus and (plan.named_gpus.physical or asked is None) else None
    if named and asked is not None and named.ids not in ("", "-1"):
        if asked not in ("all", len(named.ids.split(","))):
            mistake = f"--gpus {asked} has no effect, since {named.where}."
            return replace(make_request(None, plan, env), mistake=mistake)
    elif asked == "none":
        return Request(0)
    if not isinstance(asked, int):
        if "SLURM_JOB_ID" in env:
            return Request(None, "allotted by Slurm", allotted=True)
        if any(name in env for name in _RANK_VARIABLES):
            return Request(None, "this is one rank of a distributed job", allotted=True)
    if named:
        return Request(None, named.where, named=named)
    if asked is None:
        return Request(plan.gpus, plan.gpus_reason)
    return Request(asked if isinstance(asked, int) else None, strict=True)
