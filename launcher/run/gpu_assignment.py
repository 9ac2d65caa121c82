"""Puts each attempt on its cards. A better card comes before a changed experiment."""

from collections.abc import Callable, Sequence

from launcher.command.containers import filled_in, out_of_reach
from launcher.command.program import locate
from launcher.decision.decide import Retry, Stop
from launcher.gpus.cards import Card
from launcher.gpus.choice import Need
from launcher.gpus.reservation import NoCardInTime, Reservation
from launcher.model.failure import Kind
from launcher.model.fidelity import CHANGED, EXACT, Caveat
from launcher.model.ladder import UNIFIED_MEMORY
from launcher.model.run import Attempt
from launcher.record.recorder import Recorder
from launcher.remedies.table import remedy
from launcher.run.narration import describe_cards
from launcher.run.remembering import EarlierRuns
from launcher.run.setup import Setup
from launcher.system.console import Console
from launcher.units import format_size


class GpuAssignment:
    def __init__(
        self,
        setup: Setup,
        earlier: EarlierRuns,
        recorder: Recorder,
        console: Console,
        sleep: Callable[[float], None],
    ) -> None:
        self._setup, self._earlier, self._recorder, self._console = setup, earlier, recorder, console
        self._reservation, self._sleep = setup.reservation, sleep
        self._gave_up = False  # on a larger card

    def start(self) -> None:
        if (need := self._need()).larger_than and self._reservation.has_larger(need.larger_than):
            self._console.say(
                f"An earlier run did not fit a card of {format_size(need.larger_than)}, so this one takes "
                "a larger one. With --fresh it would take any."
            )
        self._acquire()
        # While this job waited, another like it may have outgrown the card.
        if self._earlier.reload():
            self._acquire()
        self._announce()
        self._point_out()

    def prepare(self, retry: Retry) -> None:
        if retry.avoid or self._reservation.done:
            self._reservation.done = False
            self._acquire(retry)
            self._announce()

    def better_card(self, decision: Retry | Stop, attempts: Sequence[Attempt]) -> Retry | None:
        """Moves to a larger card, where the decision is to give up or to do something slow or not exact."""
        last, reservation = attempts[-1], self._reservation
        if (
            last.kind not in (Kind.GPU_OOM, Kind.GPU_INIT)
            or (_is_better(decision, last) if isinstance(decision, Retry) else not decision.exhausted)
            or len(attempts) >= self._setup.options.max_attempts
        ):
            return None
        size = min((use.total or 0 for use in last.cards), default=0)
        room = min((use.room or use.total or 0 for use in last.cards), default=0)
        if reservation.has_larger(size):
            self._earlier.outgrow(self._recorder.run, self._recorder.traces)
        if not reservation.try_larger(self._need()._replace(larger_than=room)):
            if not self._would_wait(size, desperate=isinstance(decision, Stop)):
                return None
            reservation.larger_than = size
            reservation.on_change()
            self._console.say("The job waits for a larger card. With --wait 0 it would not.")
            self._acquire()
            if self._gave_up:
                self._announce()
                return None
        self._announce()
        moved = f"It moved from GPU {', '.join(last.gpus)} to a card with more memory."
        self._recorder.run.remarks.append(moved)
        return Retry(last.position)

    def has_larger_card(self) -> bool:
        """Whether a failure of the next attempt would be met with a larger card, as things stand."""
        size = min((card.total or 0 for card in self._reservation.cards), default=0)
        return self._reservation.has_larger(size) and (
            self._would_wait(size) or bool(self._reservation.preview(Need(larger_than=size))[0])
        )

    def _would_wait(self, size: int, desperate: bool = False) -> bool:
        reservation = self._reservation
        if self._gave_up or not reservation.has_larger(size):
            return False
        strict = desperate or self._setup.ladder.fidelity != "any"
        return reservation.patient or (
            reservation.wait_left > 0 and (strict or reservation.sibling_has_larger(size))
        )

    def _need(self) -> Need:
        need = self._earlier.need()
        return need._replace(larger_than=0) if self._gave_up else need

    def _acquire(self, retry: Retry | None = None) -> None:
        reservation, need = self._reservation, self._need()
        if retry:
            need = need._replace(avoid=retry.avoid, least_free={**need.least_free, **retry.regained})
        try:
            reservation.acquire(need, self._say_waiting, self._sleep)
        except NoCardInTime:
            if not reservation.has_larger(max(need.larger_than, reservation.larger_than)):
                raise
            self._console.say("No larger card came free in time (--wait), so a smaller one must do.")
            self._gave_up, reservation.larger_than = True, 0
            self._acquire(retry)

    def _say_waiting(self, text: str) -> None:
        self._recorder.save()
        self._console.say(text)

    def _announce(self) -> None:
        self._console.say(describe_cards(self._reservation, self._reservation.cards))

    def _point_out(self) -> None:
        setup, reservation = self._setup, self._reservation
        if not reservation.cards:
            return
        if named := reservation.request.named:
            way = "leave that out" if named.physical else "name no card but the first, as in `cuda`"
            self._console.say(f"The job picks its own cards. To let safe-train choose, {way}.")
        elif doubt := out_of_reach(setup.job.argv, locate(setup.job).shell or ""):
            self._console.warn(doubt)
        for caveat in self.caveats():
            self._console.say(caveat.text)

    def caveats(self) -> list[Caveat]:
        """A typed --gpus is part of the command as typed."""
        plan, reservation = self._setup.plan, self._reservation
        if not plan.batch_per_gpu or plan.gpus_reason or not reservation.visible(reservation.given):
            return []
        shown, usable = len(reservation.given), sum(not card.fault for card in reservation.allowed())
        text = (
            f"{plan.batch_per_gpu}, so each card gets a whole batch. "
            f"With {shown} of {usable} cards, the effective batch is {shown}/{usable} of what it "
            "would be without safe-train. Use --gpus all to keep it."
        )
        return [Caveat(EXACT if self._setup.options.gpus else CHANGED, text)] * (0 < shown < usable)


def _is_better(retry: Retry, last: Attempt) -> bool:
    """Whether it beats a larger card. An offer is made before the model has been tried."""
    new = [name for name, value in retry.settings.knobs.items() if last.position.knobs.get(name) != value]
    doubtful = last.training.random_layers and any(remedy(name).may_fall_short for name in new)
    return retry.fidelity == EXACT and not (doubtful or UNIFIED_MEMORY in new or retry.settings.patient)


def with_cards(argv: Sequence[str], reservation: Reservation, cards: Sequence[Card]) -> tuple[str, ...]:
    """The command with these cards in it, wherever it has a place for them."""
    request, names = reservation.request, [card.id for card in cards]
    if request.by_number:
        keys = {card.key for card in cards}
        names = [str(number) for number, card in enumerate(reservation.allowed()) if card.key in keys]
    return filled_in(argv, names, narrow=not (request.named or request.allotted))
