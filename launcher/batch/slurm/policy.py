"""Whether a stopped run goes back into Slurm's queue: a pure decision."""

from dataclasses import dataclass

from launcher.system.slurm import JobState

DEFAULT_REQUEUES = 20


@dataclass(frozen=True)
class Policy:
    requeues: int = DEFAULT_REQUEUES
    resumes: bool = False  # the script finds its own checkpoints


@dataclass(frozen=True)
class Stoppage:
    """What is known of why the run was stopped."""

    state: JobState | None
    restarts: int  # before this start
    progress: bool  # a later start would get further
    near_limit: bool = False
    warned: bool = False  # by USR1 or USR2, as sites and `--signal` do
    cancelled: bool = False

    @property
    def requeued(self) -> bool:
        return self.state is not None and self.state.restarts > self.restarts


@dataclass(frozen=True)
class Requeue:
    requeue: bool
    reason: str = ""
    advice: str = ""


def decide(stop: Stoppage, policy: Policy) -> Requeue:
    state = stop.state
    ending = state is not None and not state.running
    if stop.cancelled or (state and ending and not state.timed_out and not state.preempted):
        return Requeue(False, "The Slurm job was cancelled.")
    if state and state.preempted:
        reason = "Slurm preempted the job."
    elif stop.near_limit or (state and state.timed_out):
        reason = "The job reached Slurm's time limit."
        if not stop.progress:
            return Requeue(
                False,
                f"{reason} It was not requeued: with no new checkpoint, it would get no further.",
                "Ask for more with --time, or name the checkpoints under `resume:` in the ladder. "
                "If the script finds them by itself, submit it with --resumes.",
            )
    elif stop.warned:
        reason = "The job stopped at a warning signal."
    else:
        return Requeue(False)
    if stop.restarts >= policy.requeues:
        return Requeue(
            False, f"{reason} It has had its {policy.requeues} requeues.", "Allow more with --requeues."
        )
    return Requeue(True, reason)
