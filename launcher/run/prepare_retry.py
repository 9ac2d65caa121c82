"""What passes from one attempt to the next: its files, and the user's `before_retry`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from launcher.command.program import locate
from launcher.errors import CannotRetry
from launcher.model.failure import Kind
from launcher.model.run import Attempt, moment
from launcher.record.recorder import Recorder
from launcher.run.attempting import Attempter
from launcher.run.checkpoints.in_the_way import NOT_EMPTY, own_folders, refusal, set_aside
from launcher.run.checkpoints.leftovers import Start
from launcher.run.checkpoints.protect import NoRoom, Shelf, size_of
from launcher.run.checkpoints.resume import as_argument, failed_to_load, newest_whole, written_since
from launcher.run.checkpoints.search import (
    CLOCK_SLACK,
    SEARCH_SECONDS,
    Changes,
    FileListing,
    is_checkpoint,
    matches,
    modified,
    standing_for,
)
from launcher.run.setup import Setup
from launcher.settings.launch import numbered
from launcher.system.console import Console
from launcher.units import count


@dataclass
class RetryPreparation:
    setup: Setup
    recorder: Recorder
    attempter: Attempter
    listing: FileListing
    console: Console
    check: Callable[[], None]  # raises if the run must not go on

    def prepare(self) -> Start:
        """Makes the next attempt safe to start. Raises CannotRetry."""
        if obstacle := self.attempter.input.obstacle():
            raise CannotRetry(obstacle, "Save the input to a file, and give it with `< FILE`.")
        attempts, traces, job = self.recorder.run.attempts, self.recorder.traces, self.setup.job
        named, seen = self._named(attempts[-1]), standing_for(traces.written)
        words = [*job.argv, *attempts[-1].command[1:]]
        changes = self.listing.changes(_start(attempts[0]), words, [*named, *seen])
        if not changes.complete:
            self.console.warn(
                f"The search for the job's files stopped after {SEARCH_SECONDS}s, and may have missed some."
            )
        if self.setup.ladder.protect is not None:
            self._protect(attempts[-1], changes, named)
        self._clear_the_way()
        self._run_before_retry()
        results = standing_for(path for path, each in traces.written.items() if each.step)
        results |= set(filter(is_checkpoint, seen))
        results |= changes.written - seen if self._is_blind(attempts[-1]) else set()
        return Start(changes, traces, results, locate(job).shell or "", *self._resumption())

    def checkpoint_is_to_blame(self, attempt: Attempt) -> bool:
        """A resumed attempt that died while loading gets one more try, from the checkpoint before."""
        resume = self.setup.ladder.resume
        return bool(
            resume
            and any("{checkpoint}" in word for word in resume.args)
            and self._rejected() == [attempt.resumed_from]
            and attempt.kind is Kind.OTHER
            and not self._own(written_since(resume.checkpoint, self.setup.job.folder, _start(attempt)))
            and failed_to_load(attempt.log)
        )

    def folder_is_to_blame(self, attempt: Attempt) -> bool:
        """The first retry that refuses to start among the earlier attempts' files gets one more try."""
        return self._refusals() == [attempt] and bool(self._in_the_way())

    def _refusals(self) -> list[Attempt]:
        return list(filter(refusal, self.recorder.run.attempts))

    def _in_the_way(self) -> list[Path]:
        ladder, attempts = self.setup.ladder, self.recorder.run.attempts
        # A ladder with one of these has its own plan for those files.
        resumes = ladder.resume and ladder.resume.args
        if ladder.retry_args or ladder.before_retry or resumes or ladder.protect is None:
            return []
        try:
            return own_folders(self.recorder.traces, self.setup.job.folder, _start(attempts[0]))
        except OSError:  # someone else is at work there
            return []

    def _clear_the_way(self) -> None:
        run, refusals = self.recorder.run, self._refusals()
        for folder in self._in_the_way() if refusals else ():
            writer = next(each for each in reversed(run.attempts) if each not in refusals)
            try:
                aside = set_aside(folder, writer.number, bool(NOT_EMPTY.search(refusal(refusals[0]))))
            except OSError as error:
                raise CannotRetry(
                    f"The script needs a fresh {folder}, which could not be renamed: {error}.",
                    "Give the retries another folder with `retry_args` in the ladder.",
                ) from None
            run.remarks.append(f"What attempt {writer.number} wrote to {folder.name} is now in {aside}.")

    def _rejected(self) -> list[str]:
        attempts = self.recorder.run.attempts
        return [each.resumed_from for each in attempts if each.resumed_from and each.kind is Kind.OTHER]

    def _named(self, last: Attempt) -> list[Path]:
        """What the ladder says to keep, whatever its name."""
        ladder = self.setup.ladder
        patterns = [
            *(ladder.protect or ()),
            ladder.resume.checkpoint if ladder.resume and self._is_blind(last) else "",
        ]
        folder = self.setup.job.folder
        return [
            path.resolve()
            for each in patterns
            if each
            for path in matches(numbered(each, last.number), folder)
        ]

    def _is_blind(self, last: Attempt) -> bool:
        return not last.watched or self.recorder.traces.overflowed or not locate(self.setup.job).script

    def _protect(self, last: Attempt, changes: Changes, named: list[Path]) -> None:
        run, paths, traces = self.recorder.run, self.recorder.paths, self.recorder.traces
        seen = standing_for(
            p for p in traces.written_by(last.number) if last.number not in traces.written[p].appended
        )
        recent = {file for file in changes.written if modified(file) >= _start(last) - CLOCK_SLACK}
        needed = {file for file in recent if any(map(file.is_relative_to, named))} | changes.moved
        needed |= set(filter(is_checkpoint, seen))
        # The disk also shows other jobs' files, so it counts only for what the hooks can miss.
        if self._is_blind(last) or not any(map(is_checkpoint, seen)):
            needed |= set(filter(is_checkpoint, recent))
        extras = seen | changes.alike | (recent if self._is_blind(last) else set())
        try:
            if paths is None:
                if needed:
                    raise NoRoom("the state folder cannot be written")
                return
            shelf = Shelf(self.setup.job.folder, paths.checkpoints(last.number), self.check)
            shelf.link(changes.moved | changes.alike)
            shelf.copy(needed, extras)
        except NoRoom as problem:
            raise CannotRetry(
                f"A retry could overwrite the checkpoints of attempt {last.number}, such as "
                f"{max(needed or extras, key=size_of)}, and {problem}.",
                "Set SAFE_TRAIN_HOME to a larger disk, or put `protect: false` in the ladder.",
            ) from None
        if left := sorted(file.name for file in extras - shelf.kept):
            run.remarks.append(
                f"There was no room to copy {', '.join(left[:3])}{', and more' * bool(left[3:])}, "
                f"so a retry may have replaced what attempt {last.number} left there."
            )
        if shelf.kept and (copies := str(paths.checkpoints(last.number))) not in run.protected:
            run.protected.append(copies)
            self.console.say(f"Copied {count(len(shelf.kept), 'file')} of attempt {last.number} to {copies}")

    def _own(self, checkpoints: list[Path]) -> list[Path]:
        """Without hooks, a file's age is all that there is to go by."""
        if not all(each.watched for each in self.recorder.run.attempts):
            return checkpoints
        has_written = self.recorder.traces.has_written
        return [each for each in checkpoints if has_written(str(each)) or has_written(str(each.resolve()))]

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

    def _resumption(self) -> tuple[str | None, tuple[str, ...]]:
        resume, folder, attempts = self.setup.ladder.resume, self.setup.job.folder, self.recorder.run.attempts
        if not resume or resume.keras:
            return None, ()
        recent = written_since(resume.checkpoint, folder, _start(attempts[0]))
        written = self._own(recent)
        if recent and not written:
            self.console.say(
                f"Not resuming from {as_argument(recent[0], folder)}, which this run was not seen to write."
            )
        # A rejected checkpoint may since have been written again.
        rewritten = map(str, written_since(resume.checkpoint, folder, _start(attempts[-1])))
        checkpoint, damaged = newest_whole(written, set(self._rejected()) - set(rewritten))
        for path in damaged:
            self.console.say(f"Not resuming from {as_argument(path, folder)}, which seems half-written.")
        if checkpoint is None:
            return None, ()
        number, argument = len(attempts) + 1, as_argument(checkpoint, folder)
        args = tuple(numbered(word, number).replace("{checkpoint}", argument) for word in resume.args)
        return str(checkpoint), args


def _start(attempt: Attempt) -> float:
    return moment(attempt.started)
