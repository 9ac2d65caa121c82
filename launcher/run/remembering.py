"""Starts a run where earlier ones ended up, and keeps what it learns itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from launcher.decision.fidelity import as_typed
from launcher.discovery.revise import revise
from launcher.discovery.seen import Seen, gather
from launcher.gpus.cards import Card
from launcher.gpus.choice import DEFAULT_MIN_FREE, Need
from launcher.inside.safe_train_inside.protocol import Training, keeps
from launcher.model.fidelity import EXACT, UNVERIFIED
from launcher.model.job import Plan
from launcher.model.run import Attempt, Run, merged
from launcher.model.settings import Settings
from launcher.model.traces import Traces
from launcher.record.paths import home
from launcher.record.secrets import scrub
from launcher.remedies.remedy import Situation
from launcher.run.attempt.environment import with_defaults
from launcher.run.remembered.fingerprint import fingerprint, job_inputs, named_data, still_holds
from launcher.run.remembered.settings import (
    Remembered,
    allowed_settings,
    card_kind,
    is_alone,
    teaches,
    to_remember,
)
from launcher.run.remembered.store import RememberedFile
from launcher.run.setup import Setup


class EarlierRuns:
    def __init__(self, setup: Setup, warn: Callable[[str, str], None]) -> None:
        self._setup, self._warn, self._plan = setup, warn, setup.plan
        # Taken now, since the files may be edited while the job runs.
        job_key = fingerprint(setup.job, setup.plan)
        setup.reservation.job_key = job_key
        self._file = RememberedFile(home() / "lessons" / f"{job_key}.json", warn)
        self._stored: dict[str, Remembered] = {}
        self._remembered: dict[str, Remembered] = {}
        self.reload()
        self._seen: dict[str, Seen] = {}  # by knob
        self._data: dict[str, int | None] = {}
        self.typed = Training()  # what the run that it learned from saw of the command as typed

    def reload(self) -> bool:
        """Whether another run has learned something since the last time."""
        before, self._stored = self._stored, {} if self._setup.options.fresh else self._file.read()
        if self._stored != before:
            self._remembered = {
                kind: each
                for kind, each in self._stored.items()
                if still_holds(dict(each.makeup), self._setup.job)
            }
        return self._stored != before

    def before_retry(self) -> None:
        """Measures the data that the command names. A healthy job does not pay for that."""
        self._data = self._data or named_data(self._setup.job)

    def need(self) -> Need:
        """The user's --min-free, or else what the job is known to need on each card."""
        options, reservation = self._setup.options, self._setup.reservation
        if not self._remembered:
            return Need(options.min_free or DEFAULT_MIN_FREE)
        count = reservation.count(Need())
        found = {card: self._remembered.get(card_kind([card] * count)) for card in reservation.allowed()}
        entries = {card: each for card, each in found.items() if each}
        cramped = {card: each for card, each in entries.items() if each.knobs and each.promised != EXACT}
        strict = self._setup.ladder.fidelity != "any"
        small = [card for card, each in entries.items() if each.outgrown or (strict and card in cramped)]
        return Need(
            options.min_free or DEFAULT_MIN_FREE,
            {card.key: each.needed for card, each in entries.items() if each.needed and not options.min_free},
            avoid=frozenset(card.key for card in cramped),
            larger_than=max((card.total or 0 for card in small), default=0),
        )

    def outgrow(self, run: Run, traces: Traces) -> None:
        """Tells later runs at once that the job does not fit the cards of its last attempt."""
        self._amend(run, traces, outgrown=True)

    def too_slow(self, run: Run, traces: Traces) -> None:
        """Likewise, that using the host's memory takes too long."""
        self._amend(run, traces, too_slow_for=self._setup.ladder.finish_within)

    def _amend(self, run: Run, traces: Traces, **facts: Any) -> None:
        cards = run.attempts[-1].cards
        if is_alone(cards):
            self.before_retry()
            blank = Remembered(run.id, {}, (), {}, None, job_inputs(self._setup.job, traces, self._data))
            self._file.write(
                card_kind(cards), self._remembered.get(card_kind(cards), blank)._replace(**facts)
            )

    def plan(self, cards: Sequence[Card], attempts: Sequence[Attempt] = ()) -> Plan:
        """The plan, with what these attempts and the run that it learned from have shown."""
        setup, entry = self._setup, self._remembered.get(card_kind(cards))
        remembered = {name: _as_seen(each) for name, each in entry.seen.items()} if entry else {}
        seen = {**remembered, **self._seen, **gather(attempts)}
        if setup.ladder.hooks and seen != self._seen:
            self._seen = seen
            self._plan = revise(setup.plan, setup.ladder, setup.job, seen, lambda t: self._warn(t, "plan"))
        return self._plan

    def recall(self, cards: Sequence[Card]) -> tuple[Settings, str]:
        """The settings to start at, and the run that they come from."""
        setup, entry = self._setup, self._remembered.get(card_kind(cards))
        floor = setup.ladder.fidelity
        if entry is None or not keeps(entry.promised or UNVERIFIED, floor):
            return Settings(), ""
        if entry.too_slow_for is not None and setup.ladder.finish_within > entry.too_slow_for:
            return Settings(), ""
        self.typed = Training(**entry.typed)
        situation = Situation(setup.ladder, self.plan(cards), with_defaults(setup.job.env), len(cards) or 1)
        return allowed_settings(entry, situation), entry.run

    def learn(self, run: Run, traces: Traces) -> None:
        """From a run that succeeded."""
        last = run.attempts[-1]
        needed = last.settings or last.position.patient
        if not needed and self._setup.options.fresh:
            self._file.write(card_kind(last.cards), None)
        elif needed and teaches(run):
            entry = to_remember(run, self._setup.ladder)._replace(
                makeup=job_inputs(self._setup.job, traces, self._data),
                typed=_facts(merged([as_typed(run.attempts), self.typed])),
                seen=scrub({name: each._asdict() for name, each in self._seen.items()}, self._setup.secrets),
            )
            self._file.write(card_kind(last.cards), entry)


def _facts(training: Training) -> dict[str, Any]:
    return {name: value for name, value in vars(training).items() if name in Training.__annotations__}


def _as_seen(stored: Mapping[str, Any]) -> Seen:
    """A later release may have stored more."""
    return Seen(**{name: value for name, value in stored.items() if name in Seen._fields})
