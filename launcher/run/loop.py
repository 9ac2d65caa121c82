"""The retry loop. Read `Runner._climb` first."""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from launcher.decision import conclusions
from launcher.decision.decide import Retry, Stop, decide
from launcher.decision.fidelity import as_typed, caveats_of, effective_batch_kept
from launcher.decision.pace import describe_pace, goes_on
from launcher.errors import CannotRetry, UserError
from launcher.inside.safe_train_inside.protocol import FIDELITIES
from launcher.model.failure import Kind
from launcher.model.fidelity import EXACT, worst
from launcher.model.run import Attempt, Pace, Run, Status, merged, now, seconds_between
from launcher.model.settings import Settings
from launcher.record.recorder import Recorder
from launcher.record.secrets import mask_command
from launcher.run.attempt.interruption import Interruption
from launcher.run.attempt.pace_meter import PaceMeter
from launcher.run.attempt.watchdog import Ending
from launcher.run.attempting import Attempter
from launcher.run.checkpoints.search import FileListing, is_checkpoint, standing_for
from launcher.run.gpu_assignment import GpuAssignment, with_cards
from launcher.run.narration import describe_failure, describe_slowness, describe_start, summary
from launcher.run.opening import open_run
from launcher.run.prepare_retry import RetryPreparation
from launcher.run.remembering import EarlierRuns
from launcher.run.setup import Setup
from launcher.settings.launch import describe_changes, make_launch, numbered
from launcher.system.console import Console, Tone
from launcher.system.events import Interrupted
from launcher.units import format_duration

_TONES: dict[Status, Tone] = {"succeeded": "good", "failed": "bad"}
_DEADLINE = "The ladder's `deadline` has passed."


class _DeadlinePassed(Exception):
    pass


class Runner:
    """`notify` sends news of a run that still goes on."""

    def __init__(
        self, setup: Setup, interruption: Interruption, console: Console, notify: Callable[[Run], None]
    ) -> None:
        self._notify = notify
        self._setup, self._interruption, self._console = setup, interruption, console
        deadline = setup.ladder.limits.deadline
        self._run = open_run(setup, console.warnings)
        self._recorder = Recorder(self._run, setup.options.report, setup.secrets, console.warn)
        self._deadline = deadline and time.monotonic() + deadline
        self._attempter = Attempter(
            setup, self._recorder, interruption, console, self._deadline, self._pace_meter
        )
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
        self._listing = FileListing(self._setup.job)
        decision = self._first_step()
        while isinstance(decision, Retry):
            self._prepare(decision)
            attempt = self._attempt(decision.settings)
            if attempt.kind is Kind.NONE:
                return self._finish(attempt)
            if attempt.ended_by != Ending.SLOW:
                self._console.say(describe_failure(attempt), "bad")
            decision = self._decide()
            attempt.passed_over = [*decision.passed_over]
        return self._give_up(decision)

    def _first_step(self) -> Retry | Stop:
        self._replan()
        if self._run.attempts:
            last = self._run.attempts[-1]
            self._console.say(f"Going on with run {self._run.id}, after its attempt {last.number}.")
            return self._decide() if last.kind and last.kind.retryable else Retry(last.position)
        settings, source_run = self._earlier.recall(self._setup.reservation.cards)
        if settings == Settings():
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
        decision = decide(setup.ladder, setup.plan, setup.job.env, attempts, setup.options.max_attempts)
        return self._gpus.better_card(decision, attempts) or decision

    def _pace_meter(self) -> PaceMeter:
        return PaceMeter(self._run.attempts, self._may_go_on, self._tell_pace)

    def _may_go_on(self, pace: Pace, worked: float) -> bool:
        self._replan()
        setup, (*earlier, last) = self._setup, self._run.attempts
        stopped = replace(last, kind=Kind.GPU_OOM, phase="training", pace=replace(pace, goes_on=False))
        then = decide(
            setup.ladder, setup.plan, setup.job.env, [*earlier, stopped], setup.options.max_attempts
        )
        has_other_way = isinstance(then, Retry) and (
            not then.settings.patient or self._gpus.has_larger_card()
        )
        time_left = min(
            setup.ladder.finish_within - seconds_between(self._run.started, None),
            (self._deadline or float("inf")) - time.monotonic(),
            self._interruption.time_left(),
        )
        return goes_on(
            pace,
            worked=worked,
            time_left=time_left,
            has_other_way=has_other_way and not last.position.patient,
        )

    def _tell_pace(self, pace: Pace) -> None:
        self._console.say(describe_slowness(pace), "warning")
        self._recorder.save()
        if not pace.goes_on:
            self._earlier.too_slow(self._run, self._recorder.traces)
        self._notify(self._run)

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
        start = None
        if attempts:
            self._earlier.before_retry()
            start = self._preparation.prepare()
        changes = describe_changes(ladder, plan, attempts[-1].position if attempts else Settings(), settings)
        resumes = start and start.checkpoint
        extra = (
            start.args if start and resumes else [numbered(w, number) for w in ladder.retry_args if attempts]
        )
        if extra:
            changes.append(f"{'resuming with' if resumes else 'added'} {' '.join(mask_command(extra))}")
        if attempts or changes:
            self._console.say(describe_start(number, changes))
        launch = make_launch(job, ladder, plan, settings, number)
        reservation = self._setup.reservation
        launch = launch._replace(argv=with_cards((*launch.argv, *extra), reservation, reservation.given))
        return self._attempter.attempt(launch, settings, changes, start, self._gpus.has_larger_card())

    @cached_property
    def _preparation(self) -> RetryPreparation:
        return RetryPreparation(
            self._setup, self._recorder, self._attempter, self._listing, self._console, lambda: self._sleep(0)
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
        elif reason := conclusions.left_undone(self._run.attempts):
            self._conclude("failed", 0, reason)
        else:
            self._conclude("succeeded", 0)
            self._earlier.learn(self._run, self._recorder.traces)
            if self._recorder.paths:
                shutil.rmtree(self._recorder.paths.keras_backup, ignore_errors=True)

    def _give_up(self, stop: Stop) -> None:
        run, last, traces = self._run, self._run.attempts[-1], self._recorder.traces
        saved = standing_for(path for path in traces.written_by(last.number) if traces.written[path].step)
        models = sorted(str(file) for file in saved if is_checkpoint(file))
        run.remarks += [*conclusions.finished_training(last, models), *stop.remarks]
        run.remarks += conclusions.what_led_here(run.attempts)
        run.remarks += conclusions.why_not_exact(run.attempts) if stop.exhausted else []
        run.advice = conclusions.next_steps(run.attempts, self._setup.ladder, self._setup.plan, stop.dropped)
        self._conclude("failed", _exit_code(last), stop.reason)

    def _conclude(self, status: Status, exit_code: int, reason: str = "") -> None:
        run, setup, traces = self._run, self._setup, self._recorder.traces
        run.status, run.exit_code, run.reason, run.ended = status, exit_code, reason, now()
        run.fidelity = EXACT
        for last in run.attempts[-1:]:
            typed = merged([as_typed(run.attempts), self._earlier.typed])
            caveats = caveats_of(run.attempts, setup.ladder, setup.plan, traces, typed)
            caveats += self._gpus.caveats()
            caveats.sort(key=lambda each: -FIDELITIES.index(each.fidelity))
            run.effective_batch_kept = effective_batch_kept(last, typed, setup.plan)
            run.fidelity, run.code = worst(each.fidelity for each in caveats), traces.code(last.number)
            remarks = [*conclusions.trainings(last)]
            if status == "succeeded":
                remarks += [each.text for each in caveats if each.text and each.fidelity != EXACT]
                if conclusions.fell_short(last, setup.ladder) and (
                    why := conclusions.why_not_exact(run.attempts)
                ):
                    remarks[2:2] = why  # the summary has room for three
                    run.advice = conclusions.way_to_exact(run.attempts)
                remarks += [each.text for each in caveats] + [describe_pace(last.pace) if last.pace else ""]
            remarks += [*run.remarks, *conclusions.appended_files(traces)]
            said = " ".join(remarks)
            remarks += [each for each in conclusions.unavailable(run.attempts) if each[1:-1] not in said]
            run.remarks[:] = filter(None, dict.fromkeys(remarks))
        self._recorder.save()


def _exit_code(attempt: Attempt) -> int:
    """The command's own, even if a shell made it 0. An attempt that had to be ended has not succeeded."""
    return attempt.exit_code or int(bool(attempt.ended_by))
