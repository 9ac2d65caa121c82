"""The retry loop. Read `Runner._climb` first."""

import shutil
import time
from functools import cached_property
from typing import TYPE_CHECKING

from launcher.decision.conclusions import appended_files, finished_training, next_steps, what_led_here
from launcher.decision.decide import Retry, Stop, decide
from launcher.decision.fidelity import as_typed, caveats_of, effective_batch_kept
from launcher.decision.trials import name_the_dead
from launcher.errors import CannotRetry, UserError
from launcher.model.failure import Kind
from launcher.model.fidelity import worst
from launcher.model.run import Attempt, Run, Status, merged, now
from launcher.model.settings import Settings
from launcher.record.recorder import Recorder
from launcher.record.secrets import mask_command
from launcher.run.attempt.environment import with_defaults
from launcher.run.attempt.interruption import Interruption
from launcher.run.attempt.watchdog import Ending
from launcher.run.attempting import Attempter
from launcher.run.gpu_assignment import GpuAssignment, with_cards
from launcher.run.narration import describe_failure, summary
from launcher.run.opening import open_run
from launcher.run.remembering import EarlierRuns
from launcher.run.setup import Setup
from launcher.settings.launch import describe_changes, make_launch, numbered
from launcher.system.console import Console, Tone
from launcher.system.events import Interrupted
from launcher.units import format_duration

if TYPE_CHECKING:
    from launcher.run.prepare_retry import RetryPreparation

_TONES: dict[Status, Tone] = {"succeeded": "good", "failed": "bad"}
_DEADLINE = "The ladder's `deadline` has passed."


class _DeadlinePassed(Exception):
    pass


class Runner:
    def __init__(self, setup: Setup, interruption: Interruption, console: Console) -> None:
        self._setup, self._interruption, self._console = setup, interruption, console
        deadline = setup.ladder.limits.deadline
        self._run = open_run(setup, console.warnings)
        self._recorder = Recorder(self._run, setup.options.report, setup.secrets, console.warn)
        self._deadline = deadline and time.monotonic() + deadline
        self._attempter = Attempter(setup, self._recorder, interruption, console, self._deadline)
        self._earlier = EarlierRuns(setup, console.warn)
        self._gpus = GpuAssignment(setup, self._earlier, self._recorder, console, self._sleep)

    def run(self) -> Run:
        """Returns the finished record."""
        run, paths = self._run, self._recorder.paths
        for warning in self._setup.warnings:
            self._console.warn(warning)
        try:
            self._climb()
        except CannotRetry as obstacle:
            run.advice = obstacle.advice
            self._conclude("failed", _exit_code(run.attempts[-1]), str(obstacle))
        except Interrupted as stop:
            self._conclude("interrupted", 128 + stop.number, f"Stopped by signal {stop.number}.")
        except _DeadlinePassed:
            self._conclude("failed", 1, _DEADLINE)
        except UserError as error:
            self._conclude("failed", error.exit_code, str(error))
        finally:
            self._setup.reservation.release()
        self._console.say(summary(run, str(paths.folder) if paths else None), _TONES.get(run.status, "plain"))
        return run

    def _climb(self) -> None:
        self._gpus.start()
        decision = self._first_step()
        while isinstance(decision, Retry):
            self._prepare(decision)
            attempt = self._attempt(decision.settings)
            if attempt.kind is Kind.NONE:
                return self._finish(attempt)
            self._console.say(describe_failure(attempt), "bad")
            decision = self._decide()
        return self._give_up(decision)

    def _first_step(self) -> Retry | Stop:
        self._replan()
        if self._run.attempts:
            last = self._run.attempts[-1]
            self._console.say(f"Going on with run {self._run.id}, after its attempt {last.number}.")
            return self._decide() if last.kind and last.kind.retryable else Retry(last.position)
        settings, source_run = self._earlier.recall(self._setup.reservation.cards)
        if not settings.rungs:
            return Retry(settings)
        self._run.remarks.append(
            f"It started at the settings that run {source_run} needed; --fresh would not."
        )
        return Retry(settings, remarks=(f"Remembered from run {source_run}. Use --fresh to start as typed.",))

    def _replan(self) -> None:
        plan = self._earlier.plan(self._setup.reservation.cards, self._run.attempts)
        self._setup = self._setup._replace(plan=plan)

    def _decide(self) -> Retry | Stop:
        self._replan()
        setup, attempts = self._setup, self._run.attempts
        if len(attempts) < setup.options.max_attempts and self._preparation.checkpoint_is_to_blame(
            attempts[-1]
        ):
            return Retry(attempts[-1].position, remarks=("The checkpoint could not be loaded.",))
        if len(attempts) < setup.options.max_attempts and self._preparation.folder_is_to_blame(attempts[-1]):
            return Retry(attempts[-1].position, remarks=("The script needs a fresh folder for its output.",))
        decision = decide(
            setup.ladder, setup.plan, with_defaults(setup.job.env), attempts, setup.options.max_attempts
        )
        return self._gpus.better_card(decision, attempts) or decision

    def _prepare(self, retry: Retry) -> None:
        reservation = self._setup.reservation
        for remark in retry.remarks:
            self._console.say(remark)
        self._gpus.prepare(retry)
        moved = any(card.key not in retry.avoid for card in reservation.cards)
        wait = max(retry.wait, 0 if moved else min(retry.pause, reservation.wait_left))
        if wait > 0:
            self._say_waiting(f"Waiting {format_duration(wait)} before the next attempt.")
        self._sleep(wait)

    def _attempt(self, settings: Settings) -> Attempt:
        job, ladder, plan = self._setup.job, self._setup.ladder, self._setup.plan
        attempts = self._run.attempts
        number = len(attempts) + 1
        resumption = None
        if attempts:
            self._earlier.before_retry()
            resumption = self._preparation.prepare()
        changes = describe_changes(ladder, plan, attempts[-1].position if attempts else Settings(), settings)
        extra = (
            resumption.args
            if resumption
            else tuple(numbered(w, number) for w in ladder.retry_args if attempts)
        )
        if extra:
            changes.append(f"{'resuming with' if resumption else 'added'} {' '.join(mask_command(extra))}")
        if attempts or changes:
            self._console.say(f"Attempt {number}: {'; '.join(changes) or 'the same settings'}.")
        launch = make_launch(job, ladder, plan, settings, number)
        reservation = self._setup.reservation
        launch = launch._replace(argv=with_cards((*launch.argv, *extra), reservation, reservation.given))
        return self._attempter.attempt(
            launch,
            settings,
            changes,
            resumption.checkpoint if resumption else None,
            self._gpus.has_larger_card(),
        )

    @cached_property
    def _preparation(self) -> "RetryPreparation":
        from launcher.run.prepare_retry import RetryPreparation

        return RetryPreparation(
            self._setup, self._recorder, self._attempter, self._console, lambda: self._sleep(0)
        )

    def _say_waiting(self, text: str) -> None:
        self._recorder.save()
        self._console.say(text)

    def _sleep(self, seconds: float) -> None:
        """Raises if the run must not go on."""
        until = time.monotonic() + seconds
        while True:
            self._interruption.sleep(min(until - time.monotonic(), 1))
            if self._deadline and time.monotonic() >= self._deadline:
                raise _DeadlinePassed
            if time.monotonic() >= until:
                return
            self._recorder.keep_fresh()

    def _finish(self, attempt: Attempt) -> None:
        """The attempt did not fail: it finished, or was stopped."""
        signal = self._interruption.number
        if attempt.ended_by == Ending.DEADLINE:
            self._conclude("failed", attempt.exit_code or 1, _DEADLINE)
        elif signal:
            self._conclude("interrupted", attempt.exit_code or 0, f"Stopped by signal {signal}.")
        else:
            self._conclude("succeeded", 0)
            self._earlier.learn(self._run, self._recorder.traces)
            if self._recorder.paths:
                shutil.rmtree(self._recorder.paths.keras_backup, ignore_errors=True)

    def _give_up(self, stop: Stop) -> None:
        attempts, last = self._run.attempts, self._run.attempts[-1]
        self._run.remarks += [*finished_training(attempts, self._recorder.traces), *name_the_dead(last)]
        self._run.remarks += [*stop.remarks, *what_led_here(attempts)]
        self._run.advice = next_steps(attempts, self._setup.ladder, self._setup.plan, stop.dropped)
        self._conclude("failed", _exit_code(last), stop.reason)

    def _conclude(self, status: Status, exit_code: int, reason: str = "") -> None:
        run, setup, traces = self._run, self._setup, self._recorder.traces
        run.status, run.exit_code, run.reason, run.ended = status, exit_code, reason, now()
        caveats = []
        if run.attempts:
            typed = merged([as_typed(run.attempts), self._earlier.typed])
            caveats = caveats_of(run.attempts, setup.ladder, setup.plan, traces, typed)
            run.effective_batch_kept = effective_batch_kept(run.attempts[-1], typed, setup.plan)
        run.fidelity = worst(each.fidelity for each in caveats)
        run.remarks += [each.text for each in caveats if each.text and status == "succeeded"]
        run.remarks += appended_files(traces)
        self._recorder.save()


def _exit_code(attempt: Attempt) -> int:
    """The command's own, even if a shell made it 0. An attempt that had to be ended has not succeeded."""
    return attempt.exit_code or int(bool(attempt.ended_by))
