"""Makes one attempt and diagnoses it."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from launcher.command.files import read_start
from launcher.command.program import locate
from launcher.decision.crowding import is_crowded
from launcher.diagnosis.catalogue import catalogue
from launcher.diagnosis.deaths import Case, phase_of, unreported_oom, verdict_on
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances
from launcher.errors import UserError
from launcher.model.failure import Kind
from launcher.model.job import Launch
from launcher.model.ladder import Limits
from launcher.model.run import Attempt, moment, now
from launcher.model.settings import Settings
from launcher.record.recorder import Recorder
from launcher.record.secrets import mask_command
from launcher.run.attempt.card_check import CardCheck
from launcher.run.attempt.card_sampler import CardSampler
from launcher.run.attempt.environment import attempt_environment, reaching, runs_python
from launcher.run.attempt.events import EventReader
from launcher.run.attempt.inside import Inside
from launcher.run.attempt.interruption import Interruption
from launcher.run.attempt.job_config import with_hooks
from launcher.run.attempt.log import Log
from launcher.run.attempt.pace_meter import PaceMeter
from launcher.run.attempt.relay import Relay
from launcher.run.attempt.supervisor import Supervision, Supervisor, cpu_fallback_warning
from launcher.run.attempt.tracing import FileTracer, files_read
from launcher.run.attempt.watchdog import Ending
from launcher.run.checkpoints.leftovers import Start
from launcher.run.setup import Setup
from launcher.settings.configs.delivery import deliver
from launcher.settings.launch import public_settings
from launcher.system.console import Console
from launcher.system.proc import oom_kills
from launcher.system.stdin import Input
from launcher.units import format_duration

_SIDE_COMMAND_SILENCE = 3600
_LAST_WORDS = 10  # seconds in which a process shuts down


@dataclass
class Attempter:
    setup: Setup
    recorder: Recorder
    interruption: Interruption
    console: Console
    deadline: float | None
    pace_meter: Callable[[], PaceMeter]  # for the attempt that has just begun
    input: Input = field(default_factory=Input)

    def attempt(
        self,
        launch: Launch,
        settings: Settings,
        changes: list[str],
        start: Start | None,
        larger_card: bool,
    ) -> Attempt:
        """Adds the attempt to the record, and returns it once it has ended."""
        setup, paths, run = self.setup, self.recorder.paths, self.recorder.run
        reservation, number = setup.reservation, len(run.attempts) + 1
        cards = CardSampler(reservation.readings(), reservation.refresh)
        events = paths.events(number) if paths else None
        launch = launch._replace(
            job_config=with_hooks(launch.job_config, setup, settings, self.recorder, larger_card)
        )
        keep = paths.configs(number) if paths else None
        with ExitStack() as cleanup:
            launch = deliver(launch, setup.job.folder, keep, files_read(run.attempts), self._tell, cleanup)
            attempt = Attempt(
                number=number,
                settings=public_settings(setup.ladder, settings),
                position=settings,
                command=mask_command(launch.argv),
                changes=changes,
                gpus=[card.id for card in reservation.cards],
                cards=cards.uses,
                resumed_from=start.checkpoint if start else None,
                log=str(paths.log(number)) if paths else None,
                watched=False if launch.job_config.watch else None,
            )
            run.attempts.append(attempt)
            self.recorder.save()
            program = locate(setup.job)
            if paths and launch.job_config:
                launch = reaching(launch, setup.job, program, paths.stand_ins)
            env = attempt_environment(
                setup.job.env,
                launch,
                run_id=run.id,
                number=number,
                visible=reservation.visible(reservation.given),
                cards=reservation.readings() if launch.job_config.settings else reservation.cards,
                events=events,
            )
            known = [*setup.plan.sources, *filter(None, [program.shell_file])]
            tracer = FileTracer(self.recorder.traces, number, setup.job.folder, known)
            reader = EventReader(events, attempt, tracer, self.recorder.secrets)
            with reader, start.watching(attempt) if start else nullcontext():
                self._run(attempt, launch.argv, env, cards, reader)
        if attempt.watched is False and runs_python(program) and not attempt.ended_by:
            why = f" ({program.bars_hooks})" if program.bars_hooks else ""
            self.console.warn(
                f"safe-train's hooks did not load in this job{why}, so only its output was seen.", "hooks"
            )
        if attempt.kind is Kind.NONE:  # they are long, and serve only to find a failed job's settings
            attempt.notes = [event for event in attempt.notes if event["topic"] not in ("used", "given")]
        else:
            attempt.phase = phase_of(attempt)
        return attempt

    def _tell(self, remark: str) -> None:
        """At once, since the summary may have no room for it."""
        self.recorder.run.remarks.append(remark)
        self.console.say(remark)

    def _run(
        self,
        attempt: Attempt,
        argv: tuple[str, ...],
        env: dict[str, str],
        cards: CardSampler,
        events: EventReader,
    ) -> None:
        ladder, options, interruption = self.setup.ladder, self.setup.options, self.interruption

        check = CardCheck(self.setup, attempt, env, cards, self.console)

        def heartbeat() -> None:
            check.look(news := events.read())
            self.recorder.keep_fresh(news=news)

        signatures = cache(lambda: catalogue(ladder.signatures, ladder.silence))

        def new_scanner() -> Scanner:
            return Scanner(signatures(), self.recorder.secrets)

        log = Log(Path(attempt.log) if attempt.log else None, self.recorder.trouble)
        relay = Relay(self.console, self.console.stdout, log, new_scanner)
        inside = Inside(attempt, events, new_scanner)
        watch = Supervision(
            ladder.limits,
            cards,
            self.deadline,
            options.require_gpu,
            heartbeat,
            inside,
            check,
            self.pace_meter(),
        )
        supervisor = Supervisor(watch, relay, interruption, self.console)
        kills = oom_kills()
        try:
            with self.input.for_attempt():
                tree = supervisor.run(argv, env)
        except OSError as error:
            refusal = _cannot_start(argv[0], error)
            attempt.exit_code, attempt.kind, attempt.evidence = refusal.exit_code, Kind.OTHER, [str(refusal)]
            raise refusal from None
        finally:
            with relay.scanner() as scanner:
                findings = scanner.finish()
            events.read()
            attempt.ended = now()
        check.finish()
        attempt.exit_code = tree.exit_code
        interruption.settle(job_failed=bool(tree.exit_code))
        ending = supervisor.ending or self._ending_after_exit(scanner, check, inside)
        if (tree.exit_code or ending) and not interruption.number:
            cards.await_release(interruption.listen)
        circumstances = Circumstances(
            tree.exit_code,
            ended_by_launcher=ending is not None and not (tree.exit_code and not supervisor.ending),
            oom_killed=None if kills is None else oom_kills() != kills,
            crowded=is_crowded(cards.uses, findings.figures),
        )
        fell_silent = bool(events.work) or moment(attempt.ended) - relay.spoke_at > _LAST_WORDS
        case = Case(attempt, findings, circumstances, new_scanner, self._driver(), fell_silent)
        verdict = verdict_on(case)
        attempt.ended_by = "signal" if interruption.number else ending and ending.value
        attempt.figures = verdict.figures
        if ending is Ending.CPU_FALLBACK and scanner.cpu_fallback:
            attempt.kind, attempt.evidence = Kind.ENVIRONMENT, [scanner.cpu_fallback.line]
            attempt.advice = "The job fell back to the CPU. Run `safe-train doctor` to see what is missing."
        elif ending is Ending.STALL and not scanner.suspicion:
            attempt.kind = Kind.OTHER
            attempt.evidence = [f"No output for {format_duration(ladder.limits.stall_timeout or 0)}."]
            attempt.advice = (
                "See where the log stops. If the job is meant to be quiet, raise `stall_timeout`."
            )
        elif interruption.number or ending is Ending.DEADLINE:
            attempt.kind = Kind.NONE
        elif ending is Ending.SLOW:
            attempt.kind = Kind.GPU_OOM
        else:
            attempt.kind, attempt.evidence, attempt.advice = verdict.kind, [*verdict.evidence], verdict.advice
            attempt.outlook = verdict.outlook
            if verdict.kind is Kind.NONE and (line := unreported_oom(case)):
                attempt.notes.append({"topic": "raised", "place": "", "message": line})

    def _driver(self) -> str:
        program = locate(self.setup.job)
        return program.shell or (
            read_start(program.script).decode(errors="replace") if program.script else ""
        )

    def _ending_after_exit(self, scanner: Scanner, check: CardCheck, inside: Inside) -> Ending | None:
        """The same grounds hold for a job that exits before it could be ended."""
        if scanner.cpu_fallback and check.is_on_cpu(scanner.cpu_fallback.line, ended=True):
            self.console.warn(cpu_fallback_warning(scanner.cpu_fallback.line), "cpu")
            if self.setup.options.require_gpu:
                return Ending.CPU_FALLBACK
        return (
            Ending.SIGNATURE
            if self.setup.ladder.limits.stop_on_signature and scanner.first_fatal and not inside.recovered()
            else None
        )

    def side_command(self, argv: Sequence[str]) -> str | None:
        """Runs a command of the ladder's under the same supervision. Returns what went wrong, if anything."""
        run, console = self.recorder.run, self.console
        names = {"SAFE_TRAIN_RUN": run.id, "SAFE_TRAIN_ATTEMPT": str(len(run.attempts) + 1)}
        relay = Relay(console, console.stderr, Log(None, self.recorder.trouble), lambda: Scanner(()))
        limits = Limits(stop_grace=self.setup.ladder.limits.stop_grace, stall_timeout=_SIDE_COMMAND_SILENCE)
        watch = Supervision(limits, CardSampler(), self.deadline, False, self.recorder.keep_fresh)
        try:
            tree = Supervisor(watch, relay, self.interruption, console).run(
                argv, {**self.setup.job.env, **names}
            )
        except OSError as error:
            return str(_cannot_start(argv[0], error))
        return f"it exited with code {tree.exit_code}." if tree.exit_code else None


def _cannot_start(program: str, error: OSError) -> UserError:
    if error.errno == errno.ENOENT:
        if os.path.isfile(program) and os.path.dirname(program):
            hint = "The interpreter on its first line is missing, or the file has Windows line endings."
        elif os.path.isfile(program):
            hint = f"Did you mean `{'python ' if program.endswith('.py') else './'}{program}`?"
        elif " " in program:
            hint = "Write the command without quotes around it."
        else:
            hint = "Check its spelling, and that the right environment is active."
        return UserError(f"{program}: command not found. {hint}", 127)
    hint = f" Try `python {program}`." if program.endswith(".py") else ""
    return UserError(f"{program}: cannot be run ({error.strerror}).{hint}", 126)
