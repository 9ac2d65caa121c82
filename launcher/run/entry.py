"""What surrounds the retry loop: its setup, its signals and the way out."""

from collections.abc import Sequence

from launcher.attempt.interruption import Interruption
from launcher.output.console import Console
from launcher.run.loop import Runner
from launcher.run.options import Options
from launcher.run.setup import set_up
from launcher.system import Signals


def run_command(options: Options, command: Sequence[str]) -> int:
    """Returns the exit code."""
    setup = set_up(options, command)
    with Signals() as signals:
        interruption, console = Interruption(signals, setup.ladder.limits.stop_grace), Console()
        run = Runner(setup, interruption, console).run()
        _flush(console, interruption)
        if interruption.number and run.exit_code == 128 + interruption.number:
            signals.die_of(interruption.number)
    return run.exit_code or 0


def _flush(console: Console, interruption: Interruption) -> None:
    earlier = interruption.number
    while not console.flush(0.2):
        # A reader that never reads must not make us deaf.
        if interruption.overdue or (interruption.listen(0) and interruption.number and not earlier):
            return
