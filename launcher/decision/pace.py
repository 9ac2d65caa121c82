"""Whether a job that uses the host's memory on every step goes on, for any framework."""

from launcher.model.run import Pace
from launcher.units import format_duration

TOO_SLOW = "using the machine's own memory was too slow"
LONG_WORK = 600
_TOLERABLE = 3  # times the earlier step
_SMALL_SPILL = 0.25  # of the card


def goes_on(pace: Pace, *, worked: float, time_left: float, has_other_way: bool) -> bool:
    """Times are seconds. `time_left` runs to `finish_within`, the deadline or Slurm's limit."""
    return (
        (pace.left is not None and pace.left <= time_left)
        or (pace.slowdown is not None and pace.slowdown <= _TOLERABLE)
        or (pace.left is None and pace.slowdown is None and pace.spilled <= _SMALL_SPILL)
        or not has_other_way
        or worked > LONG_WORK
    )


def describe_pace(pace: Pace) -> str:
    if pace.step is None:
        return "It uses the machine's own memory as well, at a pace that cannot be seen."
    step = f"{pace.step:.2g}s" if pace.step < 10 else format_duration(pace.step)
    slower = f", {pace.slowdown:.1f} times as long as before" if pace.slowdown else ""
    return f"It uses the machine's own memory as well, and a step takes {step}{slower}."
