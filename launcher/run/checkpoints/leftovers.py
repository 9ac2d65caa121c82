"""Whether a restart may have used what an earlier attempt left. Then it did not start from the same place."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from launcher.command.files import read_start
from launcher.inside.safe_train_inside.protocol import CLIENT_PROGRAMS, Used
from launcher.model.run import Attempt
from launcher.model.traces import Traces
from launcher.run.checkpoints.protect import size_of
from launcher.run.checkpoints.search import Changes
from launcher.system.file_reads import MOST_WATCHED, READ, WRITE, FirstUse

# People and trackers read these while the job runs, and no training does.
_LOGS = re.compile(r"\.(log|out|err|ipynb|lock|swp)$|tfevents|[/\\](wandb|mlruns)[/\\]|\.safe-train-")
_SHELL_READS = re.compile(r"(?:\b(?:grep|tail|cat|awk|test)|\[) [^;|&\n]*(\.(?:log|out|err))\b")
# A name that each start of a script makes anew: a time, or Lightning's count.
_STAMPED = re.compile(r".*(\d{6}|\d\d[-_:]\d\d[-_:]\d\d|version_\d+)")
_MOST_NAMED = 50
_HEAD = 2**12


@dataclass(frozen=True)
class Start:
    """What a retry starts from."""

    changes: Changes
    traces: Traces
    results: set[Path]  # the files that may stand for finished work
    shell: str  # the text of the command's shell script, which may read its own logs
    checkpoint: str | None = None
    args: tuple[str, ...] = ()  # that resume from it

    @contextmanager
    def watching(self, attempt: Attempt) -> Iterator[None]:
        """Enters in the attempt what it read of these files, and what else stands in the way of `exact`."""
        changes = self.changes
        logs = _SHELL_READS.findall(self.shell)
        left = sorted(file for file in changes.written if file.suffix in logs or not _LOGS.search(str(file)))
        left = list(filter(Path.exists, left))
        before = {file: (size_of(file), read_start(file, _HEAD)) for file in left[:MOST_WATCHED]}
        steps = {os.path.realpath(path): each.step for path, each in self.traces.written.items()}
        gone = [path for path in changes.gone if not os.path.lexists(path) and not _LOGS.search(str(path))]
        watches = FirstUse(left, READ | WRITE), FirstUse(left, READ)
        try:
            yield
        finally:
            first, read = (each.finish() for each in watches)
        for file in filter(read.get, first):
            size, head = before[file]
            was_added_to = 0 < size < size_of(file) and read_start(file, _HEAD).startswith(head)
            if (first[file] & READ or was_added_to) and len(attempt.reread) < _MOST_NAMED:
                prefixed = (
                    n for each, n in steps.items() if each[-1] == "*" and str(file).startswith(each[:-1])
                )
                attempt.reread[str(file)] = steps.get(str(file)) or max(prefixed, default=0)
        inputs = {Path(os.path.realpath(path)) for each in attempt.events(Used) for path in each.inputs}
        attempt.reread |= {str(file): 0 for file in inputs & changes.written if _LOGS.search(str(file))}
        # A script may only ask whether a file is there, and then skip the work that made it.
        untouched = [file for file in left if file in read and not first.get(file)]
        unknown = [file for file in left if file not in read]
        unknown += [file for file in untouched if not before[file][0] or self._is_a_result(file, attempt)]
        if shifted := gone or sorted(file for file in changes.moved if file.exists()):
            attempt.unlike_start = f"{_named(shifted)} had been moved or deleted during an earlier attempt"
        elif unknown:
            attempt.unlike_start = (
                f"an earlier attempt had left {_named(unknown)}, which the script may have used"
            )
        elif changes.unsure:
            attempt.unlike_start = (
                f"{changes.unsure} has too many files to tell what an earlier attempt did there"
            )
        elif client := CLIENT_PROGRAMS.search(self.shell):
            attempt.unlike_start = f"its shell script calls {client[0]}, which may have fetched others"

    def _is_a_result(self, file: Path, attempt: Attempt) -> bool:
        """False where this attempt has gone to another time's folder or name."""
        stamped, written = _STAMPED.match(str(file)), self.traces.written_by(attempt.number)
        moved_on = stamped and written and not any(path.startswith(stamped[0]) for path in written)
        return file in self.results and not moved_on


def _named(paths: list[Path]) -> str:
    return paths[0].name + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
