"""Keeps a run's record on disk. Trouble with the disk costs one warning."""

import json
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from launcher.model.run import Run
from launcher.model.traces import Traces
from launcher.record.document import read_stored, to_document
from launcher.record.files import make_private, write_named, write_whole
from launcher.record.paths import RunPaths
from launcher.record.secrets import scrub

_FRESH_FOR = 60
_NEWS_AFTER = 5
_TRACES_FORMAT = 1
_SPARE = 2**17
# The fields that may quote the command or the job's output.
_RUN_TEXT = ("command", "reason", "advice", "remarks", "warnings")
_ATTEMPT_TEXT = ("command", "settings", "changes", "evidence", "advice", "notes", "recoveries", "passed_over")


class Recorder:
    def __init__(
        self, run: Run, report: Path | None, secrets: Sequence[str], warn: Callable[[str, str], None]
    ) -> None:
        self.run = run
        self.secrets = secrets
        self._report, self._warn = report, warn
        self._saved_at = time.monotonic()
        self.paths = self._make_folder()
        self.traces = self._earlier_traces() if run.attempts else Traces()
        self._news, self._saved_traces = False, ""
        with suppress(OSError):
            if self.paths and run.status == "running" and run.pid:
                self.paths.spare.touch(0o600)
                self.paths.spare.write_bytes(bytes(_SPARE))

    def keep_fresh(self, news: bool = False) -> None:
        """A record that is rewritten shows other machines that its launcher is alive."""
        self._news |= news
        if time.monotonic() - self._saved_at >= (_NEWS_AFTER if self._news else _FRESH_FOR):
            self.save()

    def save(self) -> None:
        self._saved_at, self._news = time.monotonic(), False
        document = to_document(self.run)
        for entry, names in [
            (document, _RUN_TEXT),
            *((each, _ATTEMPT_TEXT) for each in document["attempts"]),
        ]:
            entry.update({name: scrub(entry[name], self.secrets) for name in names})
        text = json.dumps(document) + "\n"
        if self.paths:
            try:
                write_whole(
                    self.paths.record, text, None if self.run.status == "running" else self.paths.spare
                )
                self._save_traces(self.paths.traces)
            except OSError as error:
                self.trouble(error)
        if self._report:
            self._save_report(self._report, text)

    def trouble(self, error: OSError) -> None:
        folder = self.paths.folder if self.paths else "the state folder"
        self._warn(
            f"Cannot write to {folder} ({error.strerror}). The job goes on, with gaps in its log.", "disk"
        )

    def _save_traces(self, path: Path) -> None:
        """They serve a run that another launcher goes on with, as after Slurm has requeued it."""
        if self.run.status == "succeeded":
            path.unlink(missing_ok=True)
        elif self.traces.written or len(self.traces.sources) > 1:
            text = json.dumps({"format": _TRACES_FORMAT, **vars(self.traces)}, default=vars)
            if text != self._saved_traces:
                write_whole(path, text)
                self._saved_traces = text

    def _earlier_traces(self) -> Traces:
        with suppress(OSError, ValueError):
            path = RunPaths.of(self.run.id).traces
            return read_stored(path.read_bytes(), Traces, _TRACES_FORMAT, "a list of files")
        return Traces()

    def _save_report(self, report: Path, text: str) -> None:
        try:
            if self.run.status != "running" or report.is_file() or not report.exists():  # a pipe gets one
                write_named(report, text)
        except OSError as error:
            self._warn(f"Cannot write the report {report} ({error.strerror}). The job goes on.", "report")

    def _make_folder(self) -> RunPaths | None:
        paths = RunPaths.of(self.run.id)
        try:
            make_private(paths.folder)
        except OSError as error:
            problem = f"Cannot write to {paths.folder.parent} ({error.strerror}); set SAFE_TRAIN_HOME."
        else:
            return paths
        with suppress(OSError):
            paths = RunPaths(Path(tempfile.mkdtemp(prefix="safe-train-")))
            self._warn(f"{problem} This run's logs go to {paths.folder}.", "disk")
            return paths
        self._warn(f"{problem} This run keeps no logs.", "disk")
        return None
