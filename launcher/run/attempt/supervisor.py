"""Runs one attempt from its start until none of its processes is left."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from launcher.gpus.processes import describe_process
from launcher.model.ladder import Limits
from launcher.run.attempt.activity import Activity
from launcher.run.attempt.card_check import CardCheck
from launcher.run.attempt.card_sampler import CardSampler
from launcher.run.attempt.inside import Inside
from launcher.run.attempt.interruption import Interruption
from launcher.run.attempt.pace_meter import PaceMeter
from launcher.run.attempt.relay import Relay
from launcher.run.attempt.watchdog import Ending, Observation, Watchdog, at_prompt
from launcher.system import ProcessTree
from launcher.system.console import Console
from launcher.system.events import Meaning
from launcher.units import format_duration

LONGEST_AFTERWORK = 12 * 3600
_DRAIN_PATIENCE = 2
_QUICK_END = 2
# A framework may report one missing library before it finds the card by another way.
_FALLBACK_PATIENCE = 3


class Supervision(NamedTuple):
    """What an attempt is held to."""

    limits: Limits
    cards: CardSampler
    deadline: float | None  # by time.monotonic
    require_gpu: bool
    heartbeat: Callable[[], None]  # called every tick
    inside: Inside | None = None
    check: CardCheck | None = None
    pace: PaceMeter | None = None


class Supervisor:
    def __init__(
        self, watch: Supervision, relay: Relay, interruption: Interruption, console: Console
    ) -> None:
        self.ending: Ending | None = None
        self._watch, self._relay, self._interruption, self._console = watch, relay, interruption, console
        self._limits = limits = watch.limits
        self._tick = min(1, max(0.05, min(limits.hang_grace, limits.stall_timeout or 4) / 4))
        self._watchdog, self._activity = Watchdog(limits), Activity()
        self._observed_at = time.monotonic()
        self._bytes_seen = 0
        self._on_cpu_for = 0.0
        self._sweeping = False

    def run(self, argv: Sequence[str], env: Mapping[str, str]) -> ProcessTree:
        """Returns the finished tree. Raises OSError if the command cannot be started."""
        wake, grace = self._interruption.signals.wake, self._limits.stop_grace
        try:
            self._tree = ProcessTree(argv, env, outputs=self._relay.outputs, grace=grace, wake=wake)
        finally:
            self._relay.start(on_end=wake)
        try:
            self._until_exit()
            self._let_descendants_finish()
            self._end_descendants()
            self._drain()
        finally:
            self._tree.close()
        return self._tree

    def _until_exit(self) -> None:
        # A signal that came while the job was being born did not reach it.
        self._wait(0, missed=True)
        while self._tree.exit_code is None:
            self._wait(self._tick)
            if self._tree.exit_code is not None or self.ending or self._interruption.stop_by:
                continue
            with self._never_fatal():
                self.ending = self._inspect()
            if self.ending:
                self._console.say(f"{self._explain(self.ending)} Ending the attempt.", "bad")
                self._tree.end(self._limits.stop_grace)

    def _wait(self, seconds: float, missed: bool = False) -> None:
        for received in self._interruption.listen(seconds):
            if received.meaning is Meaning.RESIZE:
                self._relay.resize()
            self._tree.pass_on(received._replace(to_group=False) if missed else received)
            if received.meaning is Meaning.INTERRUPT and self._sweeping:
                self._interruption.hurry()
        if self._interruption.overdue:
            self._tree.end(0)
        with self._never_fatal():
            self._watch.cards.sample()
            self._watch.heartbeat()

    @contextmanager
    def _never_fatal(self) -> Iterator[None]:
        """If the launcher died of a fault in its own watching, the job would die with it."""
        try:
            yield
        except Exception as error:
            self._console.warn(f"The job goes on, but could not be fully watched: {error!r}", "watch")

    def _inspect(self) -> Ending | None:
        now = time.monotonic()
        if self._watch.deadline is not None and now >= self._watch.deadline:
            return Ending.DEADLINE
        if now - self._observed_at < self._tick / 2:
            return None
        # Time spent suspended by Ctrl-Z is not the job's silence.
        seconds, self._observed_at = min(now - self._observed_at, 3 * self._tick), now
        relay = self._relay
        with relay.scanner() as scanner:
            suspicion, fatal, fallback = scanner.suspicion, scanner.first_fatal, scanner.cpu_fallback
        on_cpu = fallback and self._watch.check and self._watch.check.is_on_cpu(fallback.line)
        self._on_cpu_for = self._on_cpu_for + seconds if on_cpu else 0
        if fallback and self._on_cpu_for >= _FALLBACK_PATIENCE:
            self._console.warn(cpu_fallback_warning(fallback.line), "cpu")
            if self._watch.require_gpu:
                return Ending.CPU_FALLBACK
        if self._watch.pace and self._watch.pace.is_too_slow(relay.tail):
            return Ending.SLOW
        output = relay.bytes > self._bytes_seen or relay.held_up
        self._bytes_seen = relay.bytes
        inside = self._watch.inside
        working = bool(inside and inside.worked())
        alarm = inside.alarm(suspicion, relay.spoke_at) if inside else None
        paused, busy = at_prompt(relay.tail[-64:]), False
        if not output and (alarm or self._limits.stall_timeout):
            members = self._tree.members()
            paused = paused or self._activity.paused(members, self._tree.pid)
            busy = self._activity.busy(members, heartbeats_count=False) or self._watch.cards.busy()
            working = working or self._activity.filing
        fatal_seen = bool(fatal) and not (inside and inside.recovered())
        caught, refused = alarm == "caught", bool(inside and inside.was_refused(suspicion))
        return self._watchdog.observe(
            Observation(seconds, output, busy, paused, bool(alarm), fatal_seen, working, caught, refused)
        )

    def _explain(self, ending: Ending) -> str:
        return {
            Ending.HANG: "The job has hung after an error.",
            Ending.STALL: f"The job has been silent for {format_duration(self._limits.stall_timeout or 0)}.",
            Ending.SIGNATURE: "The job reported a failure, and the ladder says stop_on_signature.",
            Ending.CPU_FALLBACK: "The job is not using its GPU, and --require-gpu was given.",
            Ending.SLOW: "That is too slow for --finish-within, which can be raised.",
            Ending.DEADLINE: f"The deadline of {format_duration(self._limits.deadline or 0)} has come.",
        }[ending]

    def _let_descendants_finish(self) -> None:
        """After exit 0, an upload may still be running."""
        tree, grace = self._tree, self._limits.stop_grace
        if tree.gone or tree.exit_code or self.ending:
            return None
        started = worked_at = time.monotonic()
        give_up = min(started + LONGEST_AFTERWORK, self._watch.deadline or float("inf"))
        named = False
        while not tree.gone and not self._interruption.number:
            self._wait(min(self._tick, max(grace / 4, 0.05)))
            members, now = tree.members(), time.monotonic()
            if self._activity.busy(members, heartbeats_count=True):
                worked_at = now
            if members and self._watch.check:
                with self._never_fatal():
                    with self._relay.scanner() as scanner:
                        fatal, fallback = scanner.first_fatal, scanner.cpu_fallback
                    doubt = bool(fatal or (fallback and self._watch.require_gpu))
                    self._watch.check.left_behind([member.pid for member in members], doubt)
            names = _names(members)
            if members and (now - worked_at >= grace or now >= give_up):
                return self._console.say(f"Ending what the job left behind: {names}.")
            if members and not named:
                named = True
                patience = format_duration(grace)
                self._console.say(f"The job has finished. Waiting for {names}, unless idle for {patience}.")
        return None

    def _end_descendants(self) -> None:
        self._wait(0)
        self._sweeping, started = True, time.monotonic()
        if not self._tree.gone:
            self._tree.end(self._limits.stop_grace)
        named = False
        while not self._tree.gone:
            self._wait(self._tick)
            if not named and time.monotonic() - started > _QUICK_END and (members := self._tree.members()):
                named, grace = True, format_duration(self._limits.stop_grace)
                self._console.say(f"Giving {_names(members)} up to {grace} to stop. Ctrl-C ends them now.")
        if self._tree.stuck:
            names = ", ".join(map(describe_process, self._tree.stuck))
            self._console.warn(f"{names} outlasted SIGKILL, and may hold the GPU until it is reset.")

    def _drain(self) -> None:
        """A process outside the tree may have been handed the stream, so its end may never come."""
        give_up = time.monotonic() + _DRAIN_PATIENCE
        while not self._relay.ended and time.monotonic() < give_up:
            self._wait(0.1)
            if self._relay.held_up and not self._interruption.overdue:
                give_up = time.monotonic() + _DRAIN_PATIENCE


def _names(members: Sequence[psutil.Process]) -> str:
    return ", ".join(describe_process(member.pid) for member in members[:5])


def cpu_fallback_warning(line: str) -> str:
    return (
        f"THE JOB IS NOT USING ITS GPU. It fell back to the CPU:\n{line}\n`safe-train doctor` finds out why."
    )
