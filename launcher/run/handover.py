"""What passes from one attempt to the next: its checkpoints, and the user's `before_retry`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from launcher.errors import CannotRetry
from launcher.model.failure import Kind
from launcher.model.run import Attempt
from launcher.record.paths import home
from launcher.record.recorder import Recorder
from launcher.run.attempting import Attempter
from launcher.run.checkpoints.protect import NoRoom, copy_aside
from launcher.run.checkpoints.resume import as_argument, failed_to_load, newest_whole, written_since
from launcher.run.checkpoints.search import SEARCH_SECONDS, find_written, matches, named_paths
from launcher.run.setup import Setup
from launcher.settings.launch import numbered
from launcher.system.console import Console


@dataclass(frozen=True)
class Resumption:
    checkpoint: str
    args: tuple[str, ...]


@dataclass
class Handover:
    setup: Setup
    recorder: Recorder
    attempter: Attempter
    console: Console
    check: Callable[[], None]  # raises if the run must not go on

    def prepare(self) -> Resumption | None:
        """Makes the next attempt safe to start. Raises CannotRetry."""
        self._protect(self.recorder.run.attempts[-1])
        self._run_before_retry()
        return self._resumption()

    def checkpoint_is_to_blame(self, attempt: Attempt) -> bool:
        """A resumed attempt that died while loading gets one more try, from the checkpoint before."""
        resume = self.setup.ladder.resume
        return bool(
            resume
            and any("{checkpoint}" in word for word in resume.args)
            and self._rejected() == [attempt.resumed_from]
            and attempt.kind is Kind.OTHER
            and not written_since(resume.checkpoint, self.setup.job.folder, _start(attempt))
            and failed_to_load(attempt.log)
        )

    def _rejected(self) -> list[str]:
        attempts = self.recorder.run.attempts
        return [each.resumed_from for each in attempts if each.resumed_from and each.kind is Kind.OTHER]

    def _protect(self, last: Attempt) -> None:
        ladder, folder, paths = self.setup.ladder, self.setup.job.folder, self.recorder.paths
        if ladder.protect is None:
            return
        patterns = [*ladder.protect, ladder.resume.checkpoint if ladder.resume else ""]
        whole = [
            path for each in filter(None, patterns) for path in matches(numbered(each, last.number), folder)
        ]
        roots = [*named_paths([*self.setup.job.argv, *last.command[1:]], folder), folder]
        found = find_written(_start(last), roots, whole, skip=home() / "runs")
        if not found.complete:
            self.console.warn(
                f"The search for checkpoints stopped after {SEARCH_SECONDS}s, and may have missed some. "
                "Name their folder under `protect:`."
            )
        if not found.files:
            return
        try:
            if paths is None:
                raise NoRoom("the state folder cannot be written")
            copy_aside(found.files, folder, paths.checkpoints(last.number), self.check)
        except NoRoom as problem:
            raise CannotRetry(
                f"A retry could overwrite the checkpoints of attempt {last.number}, such as "
                f"{max(found.files, key=found.files.__getitem__)}, and {problem}.",
                "Set SAFE_TRAIN_HOME to a larger disk, or put `protect: false` in the ladder.",
            ) from None
        copies = str(paths.checkpoints(last.number))
        if copies not in self.recorder.run.protected:
            self.recorder.run.protected.append(copies)
        self.console.say(
            f"Copied {len(found.files)} checkpoint file{'s' * (len(found.files) > 1)} to {copies}"
        )

    def _run_before_retry(self) -> None:
        if not self.setup.ladder.before_retry:
            return
        number = len(self.recorder.run.attempts) + 1
        argv = [numbered(word, number) for word in self.setup.ladder.before_retry]
        self.console.say(f"Running before_retry: {argv[0]}")
        problem = self.attempter.side_command(argv)
        self.check()
        if problem:
            raise CannotRetry(f"The ladder's `before_retry` failed: {problem}", "Mend it, or remove it.")

    def _resumption(self) -> Resumption | None:
        resume, folder, attempts = self.setup.ladder.resume, self.setup.job.folder, self.recorder.run.attempts
        if not resume or resume.keras:
            return None
        written = written_since(resume.checkpoint, folder, _start(attempts[0]))
        # A rejected checkpoint may since have been written again.
        rewritten = map(str, written_since(resume.checkpoint, folder, _start(attempts[-1])))
        checkpoint, damaged = newest_whole(written, set(self._rejected()) - set(rewritten))
        for path in damaged:
            self.console.say(f"Not resuming from {as_argument(path, folder)}, which seems half-written.")
        if checkpoint is None:
            return None
        number, argument = len(attempts) + 1, as_argument(checkpoint, folder)
        args = tuple(numbered(word, number).replace("{checkpoint}", argument) for word in resume.args)
        return Resumption(str(checkpoint), args)


def _start(attempt: Attempt) -> float:
    return datetime.fromisoformat(attempt.started).timestamp()
