"""safe-train -- COMMAND"""

import os
from collections.abc import Sequence

from launcher.lifecycle import carry_out
from launcher.run.options import Options
from launcher.run.setup import set_up


def run_command(options: Options, command: Sequence[str]) -> int:
    """Returns the exit code."""
    if not os.environ.get("SLURM_JOB_ID"):
        return carry_out(set_up(options, command))
    from launcher.batch.slurm.allocation import Allocation

    allocation = Allocation(options, command)
    return carry_out(allocation.setup, allocation)
