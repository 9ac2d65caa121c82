"""The retry loop. Read `Runner._climb` first."""

import os
import socket
import time
from dataclasses import replace

from launcher import __version__
from launcher.attempt.environment import with_defaults
from launcher.attempt.interruption import Interruption
from launcher.attempt.watchdog import Ending
from launcher.decision.conclusions import consequences, effective_batch_kept, next_steps, what_led_here
from launcher.decision.decide import Retry, Stop, decide
from launcher.decision.settings import Settings
from launcher.diagnosis.kinds import Kind
from launcher.errors import UserError
from launcher.gpus.choice import DEFAULT_MIN_FREE, Need
from launcher.knobs.launch import describe_changes, make_launch
from launcher.output.console import Console, Tone
from launcher.record.model import Attempt, Run, Status, now
from launcher.record.paths import new_id
from launcher.record.recorder import Recorder
from launcher.record.secrets import mask_command, secret_values
from launcher.run.attempting import Attempter
from launcher.run.narration import describe_cards, describe_failure, summary
from launcher.run.setup import Setup
from launcher.system.events import Interrupted
from launcher.units import format_duration

_TONES: dict[Status, Tone] = {"succeeded": "good", "failed": "bad"}


class DeadlinePassed(Exception):
    pass


class Runner:
    def __init__(self, setup: Setup, interruption: Interruption, console: Console) -> None:
        self._setup, self._interruption, self._console = setup, interruption, console
        job, ladder, options = setup.job, setup.ladder, setup.options
        self._run = Run(
            id=options.run_id or new_id(),
            command=mask_command(job.argv),
            folder=str(job.folder),
            ladder=ladder.source,
            host=socket.gethostname(),
            pid=os.getpid(),
            version=__version__,
            warnings=console.warnings,
            slurm_job=job.env.get("SLURM_JOB_ID"),
        )
        self._recorder = Recorder(self._run, options.report, secret_values(job.argv, job.env), console.warn)
        self._deadline = ladder.limits.deadline and time.monotonic() + ladder.limits.deadline
        self._attempter = Attempter(setup, self._recorder, interruption, console, self._deadline)
        self._need = Need(options.min_free or DEFAULT_MIN_FREE)

    def run(self) -> Run:
        """Returns the finished record."""
        for warning in self._setup.warnings:
            self._console.warn(warning)
        try:
            self._climb()
        except Interrupted as stop:
            self._conclude("interrupted", 128 + stop.number, f"Stopped by signal {stop.number}.")
        except DeadlinePassed:
            self._conclude("failed", 1, "The ladder's `deadline` has passed.")
        except UserError as error:
            self._conclude("failed", error.exit_code, str(error))
        finally:
            self._setup.reservation.release()
        run, paths = self._run, self._recorder.paths
        self._console.say(summary(run, str(paths.folder) if paths else None), _TONES.get(run.status, "plain"))
        return run

    def _climb(self) -> None:
        setup = self._setup
        before = settings = Settings()
        self._take_cards(self._need)
        while True:
            attempt = self._attempt(before, settings)
            if attempt.kind is Kind.NONE:
                return self._finish(attempt)
            self._console.say(describe_failure(attempt), "bad")
            env = with_defaults(setup.job.env)
            decision = decide(setup.ladder, setup.plan, env, self._run.attempts, setup.options.max_attempts)
            if isinstance(decision, Stop):
                return self._give_up(attempt, decision)
            self._prepare(decision)
            before, settings = settings, decision.settings

    def _attempt(self, before: Settings, settings: Settings) -> Attempt:
        setup, number = self._setup, len(self._run.attempts) + 1
        self._sleep(0)
        changes = describe_changes(setup.ladder, setup.plan, before, settings)
        launch = make_launch(setup.job, setup.ladder, setup.plan, settings, number)
        if number > 1:
            self._console.say(f"Attempt {number}: {'; '.join(changes) or 'the same settings'}.")
        return self._attempter.attempt(launch, settings, changes)

    def _take_cards(self, need: Need) -> None:
        reservation = self._setup.reservation
        first = not self._run.attempts

        def say_waiting(text: str) -> None:
            self._recorder.save()
            self._console.say(text)

        reservation.acquire(need, say_waiting, self._sleep)
        if first or reservation.cards:
            self._console.say(describe_cards(reservation, reservation.cards))

    def _prepare(self, retry: Retry) -> None:
        reservation = self._setup.reservation
        for remark in retry.remarks:
            self._console.say(remark)
        if retry.avoid:
            self._take_cards(replace(self._need, avoid=retry.avoid, regained=retry.regained))
        moved = any(card.key not in retry.avoid for card in reservation.cards)
        wait = max(retry.wait, 0 if moved else min(retry.pause, reservation.wait_left))
        if wait > 0:
            self._recorder.save()
            self._console.say(f"Waiting {format_duration(wait)} before the next attempt.")
            self._sleep(wait)

    def _sleep(self, seconds: float) -> None:
        """Raises if the run must not go on."""
        left = self._deadline - time.monotonic() if self._deadline else float("inf")
        self._interruption.sleep(min(seconds, left))
        if left <= seconds:
            raise DeadlinePassed

    def _finish(self, attempt: Attempt) -> None:
        """The attempt did not fail: it finished, or was stopped."""
        if attempt.ended_by == Ending.DEADLINE:
            self._conclude("failed", attempt.exit_code or 1, "The ladder's `deadline` has passed.")
        elif self._interruption.number:
            self._conclude(
                "interrupted", attempt.exit_code or 0, f"Stopped by signal {self._interruption.number}."
            )
        else:
            self._run.remarks += consequences(attempt)
            self._conclude("succeeded", 0)

    def _give_up(self, attempt: Attempt, stop: Stop) -> None:
        attempts = self._run.attempts
        self._run.remarks += [*stop.remarks, *what_led_here(attempts)]
        self._run.advice = next_steps(attempts, self._setup.ladder, self._setup.plan)
        self._conclude("failed", attempt.exit_code or 1, stop.reason)

    def _conclude(self, status: Status, exit_code: int, reason: str = "") -> None:
        run = self._run
        run.status, run.exit_code, run.reason, run.ended = status, exit_code, reason, now()
        run.effective_batch_kept = not run.attempts or effective_batch_kept(run.attempts[-1])
        self._recorder.save()
