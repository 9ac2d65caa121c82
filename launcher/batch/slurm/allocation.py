"""A run inside a Slurm job: it goes on after a requeue, and may ask for one."""

import glob
import signal
import time
from collections.abc import Sequence
from dataclasses import replace

from launcher.batch.slurm.policy import Policy, Requeue, Stoppage, decide
from launcher.batch.slurm.rejoining import run_id_for
from launcher.batch.slurm.ticket import mark_waiting, output_file, read_ticket, save_record
from launcher.batch.slurm.time_limit import SlurmInterruption
from launcher.command.files import read_end
from launcher.errors import UserError
from launcher.model.run import Run, now
from launcher.record.document import read_record
from launcher.record.paths import RunPaths
from launcher.run.attempt.interruption import Interruption
from launcher.run.attempt.log import cap_output
from launcher.run.checkpoints.resume import written_since
from launcher.run.options import Options
from launcher.run.setup import current_job, set_up
from launcher.system import Signals, slurm
from launcher.system.console import Console

# A warning signal this close to the time limit is about the time limit.
_NEAR = 15 * 60
_OUTPUT_END = 2**20


class Allocation:
    def __init__(self, options: Options, command: Sequence[str]) -> None:
        self._job = job = current_job(command)
        self._id = job.env["SLURM_JOB_ID"]
        restarts = job.env.get("SLURM_RESTART_COUNT", "")
        self._restarts = int(restarts) if restarts.isdecimal() else 0
        self._started = time.time()
        self._policy = read_ticket(options.run_id) if options.run_id else None
        try:
            if self._policy and not self._restarts:
                _check_awaited(self._policy.after)
            setup = set_up(options, command)
        except UserError as error:
            self._record_refusal(options, error)
            raise
        self._run_id = options.run_id or run_id_for(job, self._restarts)
        self._stopped_early = False
        self.setup = setup._replace(options=replace(options, run_id=self._run_id))

    def watch(self, signals: Signals, console: Console) -> Interruption:
        policy, ladder = self._policy, self.setup.ladder
        if policy:
            cap_output(console, output_file(self._run_id))

        def should_stop() -> bool:
            self._stopped_early = self._progress()
            if self._stopped_early:
                console.say("Slurm's time limit is near. Asking the job to stop, to go on after a requeue.")
            return self._stopped_early

        may_return = policy and self._restarts < policy.requeues and (policy.resumes or ladder.resume)
        return SlurmInterruption(
            signals, ladder.limits.stop_grace, self._id, should_stop if may_return else None
        )

    def hand_back(self, run: Run, interruption: Interruption, console: Console) -> Run | None:
        """Called as the run ends. Returns the news for the user, of which a requeue is none."""
        if run.status != "interrupted" or interruption.number == signal.SIGINT:
            return run
        state = slurm.job_state(self._id)
        warned = interruption.number in interruption.messages
        left = state.seconds_left if state else None
        near = self._stopped_early or (warned and left is not None and left < _NEAR)
        stop = Stoppage(state, self._restarts, self._progress(), near, warned, self._was_cancelled())
        if stop.requeued:
            outcome = Requeue(True, "Slurm took the job off its node.")
        elif self._policy:
            outcome = self._requeue(stop, self._policy)
        else:
            return run
        record = replace(run) if outcome.requeue else run
        if outcome.requeue:
            mark_waiting(record)
            console.say(f"{outcome.reason} Job {self._id} is requeued, and will go on with these settings.")
        elif outcome.reason:
            run.reason, run.advice = outcome.reason, outcome.advice
            console.say(f"{outcome.reason} {outcome.advice}".strip())
        save_record(record, self._job, self.setup.options.report, console.warn)
        if outcome.requeue:
            return None
        # Nobody chose to stop it, so it is news as a failure is.
        return replace(run, status="failed") if outcome.advice else run

    def _requeue(self, stop: Stoppage, policy: Policy) -> Requeue:
        outcome = decide(stop, policy)
        if outcome.requeue:
            try:
                slurm.requeue(self._id)
            except UserError as error:
                # The requeue's own signal may have ended scontrol.
                if not replace(stop, state=slurm.job_state(self._id)).requeued:
                    return Requeue(False, f"{outcome.reason} {error}", "Submit it again.")
        return outcome

    def _progress(self) -> bool:
        """Whether this start has saved something that the next can go on from."""
        resume = self.setup.ladder.resume
        if self._policy and self._policy.resumes:
            return True
        if resume is None:
            return False
        backup = glob.escape(str(RunPaths.of(self._run_id).keras_backup)) + "/*"
        return bool(
            written_since(backup if resume.keras else resume.checkpoint, self._job.folder, self._started)
        )

    def _was_cancelled(self) -> bool:
        """While a preempted job has its grace time, only Slurm's line in the output tells of a scancel."""
        return slurm.tells_of_scancel(read_end(output_file(self._run_id), _OUTPUT_END), self._id)

    def _record_refusal(self, options: Options, error: UserError) -> None:
        """Nobody is there to read the error, so it goes into the record that awaits this run."""
        if run := read_record(options.run_id):
            run.status, run.exit_code, run.reason, run.ended = "failed", error.exit_code, str(error), now()
            save_record(run, self._job, options.report, lambda *_: None)


def _check_awaited(runs: Sequence[str]) -> None:
    """Slurm goes by the exit code, which can be 0 for a run that failed or was stopped."""
    for awaited in runs:
        run = read_record(awaited)
        if run and run.status != "succeeded":
            raise UserError(f"It was not started, because run {awaited} did not succeed.")
