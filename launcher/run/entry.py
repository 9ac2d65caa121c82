"""What surrounds the retry loop: its setup, its signals and the way out."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from launcher.attempt.interruption import Interruption
from launcher.history.prune import prune_now_and_then
from launcher.output.console import Console
from launcher.run.loop import Runner
from launcher.run.options import Options
from launcher.run.setup import Setup, set_up
from launcher.system import Signals
from launcher.system.events import Meaning

if TYPE_CHECKING:
    from launcher.slurm.allocation import Allocation


def run_command(options: Options, command: Sequence[str]) -> int:
    """Returns the exit code."""
    if not os.environ.get("SLURM_JOB_ID"):
        return carry_out(set_up(options, command))
    from launcher.slurm.allocation import Allocation

    allocation = Allocation(options, command)
    return carry_out(allocation.setup, allocation)


def carry_out(setup: Setup, allocation: "Allocation | None" = None) -> int:
    with Signals() as signals:
        console, grace = Console(), setup.ladder.limits.stop_grace
        interruption = allocation.watch(signals, console) if allocation else Interruption(signals, grace)
        run = Runner(setup, interruption, console).run()
        news = allocation.hand_back(run, interruption, console) if allocation else run
        if setup.ladder.notify and news:
            from launcher.notify.send import announce

            announce(news, setup.ladder.notify, setup.secrets, console.warn)
        if not interruption.number:
            prune_now_and_then()
        _flush(console, interruption)
        if interruption.number and run.exit_code == 128 + interruption.number:
            signals.die_of(interruption.number)
    return run.exit_code or 0


def _flush(console: Console, interruption: Interruption) -> None:
    earlier = interruption.number
    while not console.flush(0.2):
        # A reader that never reads must not make us deaf.
        ctrl_c = any(each.meaning is Meaning.INTERRUPT for each in interruption.listen(0))
        if ctrl_c or interruption.overdue or interruption.number != earlier:
            return
