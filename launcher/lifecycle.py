"""What surrounds the retry loop: its setup, its signals and the way out."""

from copy import deepcopy
from threading import Thread
from typing import Protocol

from launcher.model.run import Run
from launcher.results.history.prune import prune_now_and_then
from launcher.run.attempt.interruption import Interruption
from launcher.run.loop import Runner
from launcher.run.setup import Setup
from launcher.system import Signals
from launcher.system.console import Console
from launcher.system.events import Meaning


class Host(Protocol):
    """A scheduler's job that the run is part of."""

    def watch(self, signals: Signals, console: Console) -> Interruption: ...
    def hand_back(self, run: Run, interruption: Interruption, console: Console) -> Run | None: ...


def carry_out(setup: Setup, allocation: Host | None = None) -> int:
    with Signals() as signals:
        console, grace = Console(), setup.ladder.limits.stop_grace
        interruption = allocation.watch(signals, console) if allocation else Interruption(signals, grace)

        def notify(news: Run | None) -> None:
            if setup.ladder.notify and news:
                from launcher.results.notify.send import announce

                announce(news, setup.ladder.notify, setup.secrets, console.warn)

        # A notification may take half a minute, and the job must be watched meanwhile.
        run = Runner(
            setup, interruption, console, lambda run: Thread(target=notify, args=[deepcopy(run)]).start()
        ).run()
        notify(allocation.hand_back(run, interruption, console) if allocation else run)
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
