"""What passes from one attempt to the next: its files, and the user's `before_retry`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from launcher.command.program import locate
from launcher.errors import CannotRetry
from launcher.model.failure import Kind
from launcher.model.run import Attempt
from launcher.record.paths import home
from launcher.record.recorder import Recorder
from launcher.run.attempting import Attempter
from launcher.run.checkpoints.in_the_way import NOT_EMPTY, own_folders, refusal, set_aside
from launcher.run.checkpoints.protect import NoRoom, copy_aside, that_fit
from launcher.run.checkpoints.resume import as_argument, failed_to_load, newest_whole, written_since
from launcher.run.checkpoints.search import (
    SEARCH_SECONDS,
    find_written,
    is_checkpoint,
    matches,
    named_paths,
    sized,
)
from launcher.run.setup import Setup
from launcher.settings.launch import numbered
from launcher.system.console import Console


@dataclass(frozen=True)
class Resumption:
    checkpoint: str
    args: tuple[str, ...]


@dataclass
class RetryPreparation:
    setup: Setup
    recorder: Recorder
    attempter: Attempter
    console: Console
    check: Callable[[], None]  # raises if the run must not go on

    def prepare(self) -> Resumption | None:
        """Makes the next attempt safe to start. Raises CannotRetry."""
        if obstacle := self.attempter.input.obstacle():
            raise CannotRetry(obstacle, "Save the input to a file, and give it with `< FILE`.")
        self._protect(self.recorder.run.attempts[-1])
        self._clear_the_way()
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

    def _protect(self, last: Attempt) -> None:
        run, paths = self.recorder.run, self.recorder.paths
        if self.setup.ladder.protect is None:
            return
        traces = self.recorder.traces
        seen = sized(
            [p for p in traces.written_by(last.number) if last.number not in traces.written[p].appended]
        )
        needed = {file: size for file, size in seen.items() if is_checkpoint(file)}
        needed |= self._search(last, saved_models=bool(needed))
        results = {file: size for file, size in seen.items() if file not in needed}
        files = needed | (
            that_fit(results, sum(needed.values()), paths.checkpoints(last.number)) if paths else {}
        )
        if left := [file.name for file in results if file not in files]:
            run.remarks.append(
                f"There was no room to copy {', '.join(left[:3])}{', and more' * bool(left[3:])}, "
                f"so a retry may have replaced what attempt {last.number} wrote there."
            )
        if not files:
            return
        try:
            if paths is None:
                raise NoRoom("the state folder cannot be written")
            copy_aside(files, self.setup.job.folder, paths.checkpoints(last.number), self.check)
        except NoRoom as problem:
            raise CannotRetry(
                f"A retry could overwrite the checkpoints of attempt {last.number}, such as "
                f"{max(files, key=files.__getitem__)}, and {problem}.",
                "Set SAFE_TRAIN_HOME to a larger disk, or put `protect: false` in the ladder.",
            ) from None
        copies = str(paths.checkpoints(last.number))
        if copies not in run.protected:
            run.protected.append(copies)
        self.console.say(
            f"Copied {len(files)} file{'s' * (len(files) > 1)} of attempt {last.number} to {copies}"
        )

    def _search(self, last: Attempt, saved_models: bool) -> dict[Path, int]:
        """The disk also shows other jobs' files, so it is searched only for what the hooks can miss."""
        ladder, job = self.setup.ladder, self.setup.job
        blind = not last.watched or self.recorder.traces.overflowed or not locate(job).script
        patterns = [*(ladder.protect or ()), ladder.resume.checkpoint if ladder.resume and blind else ""]
        whole = [
            path
            for each in filter(None, patterns)
            for path in matches(numbered(each, last.number), job.folder)
        ]
        # A library written in C saves unseen, most likely to a place that the command names.
        named = (
            [*named_paths([*job.argv, *last.command[1:]], job.folder)] if blind or not saved_models else []
        )
        found = find_written(_start(last), [*named, *[job.folder] * blind], whole, skip=home() / "runs")
        if not found.complete:
            self.console.warn(
                f"The search for checkpoints stopped after {SEARCH_SECONDS}s, and may have missed some. "
                "Name their folder under `protect:`."
            )
        return found.files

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

    def _resumption(self) -> Resumption | None:
        resume, folder, attempts = self.setup.ladder.resume, self.setup.job.folder, self.recorder.run.attempts
        if not resume or resume.keras:
            return None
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
            return None
        number, argument = len(attempts) + 1, as_argument(checkpoint, folder)
        args = tuple(numbered(word, number).replace("{checkpoint}", argument) for word in resume.args)
        return Resumption(str(checkpoint), args)


def _start(attempt: Attempt) -> float:
    return datetime.fromisoformat(attempt.started).timestamp()
