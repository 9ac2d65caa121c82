"""The queue in words, as a table and as JSON."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, get_args

from launcher.batch.queue import turns
from launcher.batch.queue.control import is_paused, live_runners
from launcher.batch.queue.entry import Entry, State
from launcher.model.run import seconds_between
from launcher.results.history.records import Records
from launcher.results.history.summary import Summary
from launcher.results.history.sweeps import other_code
from launcher.results.report import words
from launcher.results.report.words import numbers, one_line, short_command
from launcher.system.console import Tone
from launcher.units import format_duration

HEADINGS = ("ID", "NAME", "STATE", "GPU", "TIME", "RUN", "COMMAND", "NOTE")
EMPTY = "The queue is empty. Add to it with: safe-train queue add -- COMMAND"
PAUSED = "The queue is paused, so no job starts. Go on with: safe-train queue resume"
_PUBLIC = "id state command folder added started ended run gpus slurm_job exit_code reason"
_PUBLIC += " name after priority sweep values"
_LONGEST = 80
_MOST_NAMED = 5
_LEFTOVERS = "What it left running holds no place in the queue"


class Listing:
    """The whole queue is needed to say why one job waits."""

    def __init__(self, entries: turns.Entries) -> None:
        self._entries, self._blocked = entries, turns.blocked(entries)
        self._records = Records()
        self._ended: dict[str, Summary | None] = {}

    def document(self, entry: Entry) -> dict[str, Any]:
        brief = self._brief(entry)
        progress = brief and self._records.progress(brief)
        return {
            **{name: getattr(entry, name) for name in _PUBLIC.split()},
            "host": entry.owner.host if entry.owner and not entry.slurm_job else None,
            "blocked": self._blocked.get(entry.id),
            "fidelity": (brief and words.fidelity(brief)) or None,
            "progress": progress and vars(progress),
        }

    def row(self, entry: Entry) -> tuple[str, ...]:
        return (
            str(entry.id),
            one_line(entry.name, _LONGEST // 2),
            "stopping" if entry.stop else entry.state,
            ",".join(one_line(card, 12) for card in entry.gpus),
            _elapsed(entry),
            one_line(entry.run or "", _LONGEST),
            one_line(short_command(entry.command), _LONGEST),
            one_line(self.note(entry), 3 * _LONGEST),
        )

    def table(self) -> str:
        rows = [HEADINGS, *map(self.row, self._entries.values())]
        columns = [column for column in zip(*rows, strict=True) if column[0] != "NAME" or any(column[1:])]
        return "\n".join("  ".join(row).rstrip() for row in words.aligned([*zip(*columns, strict=True)]))

    def note(self, entry: Entry) -> str:
        if entry.reason or entry.id in self._blocked:
            return entry.reason or self._blocked[entry.id]
        if entry.state == "queued":
            awaited = turns.awaited(entry, self._entries)
            after = f"After {numbers(awaited)}. " if awaited else ""
            return (after + f"Priority {entry.priority}." * bool(entry.priority)).strip()
        brief = self._brief(entry)
        progress = words.progress_line(self._records.progress(brief) if brief else None, _LONGEST)
        edit = self._edits.get(entry.run or "") if entry.sweep else ""
        return " ".join(
            filter(None, [edit, _note(entry, brief), words.slowness(brief) if brief else "", progress])
        )

    @cached_property
    def _edits(self) -> dict[str, str]:
        return other_code(
            [*filter(None, (self._brief(each) for each in self._entries.values() if each.sweep))]
        )

    def _brief(self, entry: Entry) -> Summary | None:
        if not entry.run or not entry.over:
            return self._records.summary(entry.run) if entry.run and entry.active else None
        if entry.run not in self._ended:
            self._ended[entry.run] = self._records.summary(entry.run)
        return self._ended[entry.run]


def describe_change(entry: Entry) -> tuple[str, Tone]:
    head = f"Job {entry.id}" + f" ({entry.name})" * bool(entry.name)
    if entry.state == "running" and entry.released:
        return f"{head} has finished. {_LEFTOVERS}.", "good"
    if entry.state == "running":
        place = f"GPU {', '.join(entry.gpus)}" if entry.gpus else "the CPU"
        return f"{head} started on {place}{_host(entry)}: {one_line(shlex.join(entry.command), 200)}", "plain"
    if entry.state == "succeeded":
        note = _note(entry, Records().summary(entry.run or ""))
        return f"{head} succeeded in {_elapsed(entry)}. {note}".strip(), "good"
    if entry.state in ("failed", "interrupted"):
        verb = "failed" if entry.state == "failed" else "was interrupted"
        more = f"\nSee: safe-train show {entry.id}" if entry.run else ""
        return f"{head} {verb}. {entry.reason}{more}", "bad"
    return f"{head} is {entry.state}.", "plain"


def tally(entries: Iterable[Entry]) -> str:
    counts = Counter(entry.state for entry in entries)
    return ", ".join(f"{counts[state]} {state}" for state in get_args(State) if counts[state]) + "."


def describe_blocked(blocked: Mapping[int, str]) -> list[str]:
    said = [f"Job {number} cannot start. {why}" for number, why in [*blocked.items()][:_MOST_NAMED]]
    rest = [*blocked][_MOST_NAMED:]
    return said + [f"Nor can {numbers(rest)}. See `safe-train queue list`."] * bool(rest)


def describe_runners() -> str:
    """Whether a queued job will start."""
    said = []
    for runner in live_runners():
        owner, cap = runner.owner, f", with --max-gpus {runner.max_gpus}" * bool(runner.max_gpus)
        said.append(f"A runner is alive (pid {owner.pid}{f' at {owner.host}' * (not owner.is_here)}{cap}).")
    said = said or ["No runner is alive. Start one: safe-train queue run --detach"]
    return "\n".join(said + [PAUSED] * is_paused())


def _note(entry: Entry, brief: Summary | None) -> str:
    notes = [f"Slurm job {entry.slurm_job}"] if entry.slurm_job else []
    if entry.active and not entry.slurm_job and entry.wanted and not entry.gpus:
        notes.append("Waiting for a GPU")
    if entry.active and entry.released:
        notes.append(f"It has finished. {_LEFTOVERS}")
    if brief and ((used := words.changes(brief)) or brief.attempts > 1):
        notes.append(f"Attempt {brief.attempts}" + f", with {used}" * bool(used))
    if brief and words.fidelity(brief) and (brief.outcome, brief.fidelity) != ("finished", "exact"):
        notes.append(f"Fidelity: {brief.fidelity}")
    if entry.active and not entry.slurm_job and _host(entry):
        notes.append(f"Runs{_host(entry)}")
    return " ".join(f"{note}." for note in notes)


def _host(entry: Entry) -> str:
    return f" at {entry.owner.host}" if entry.owner and not entry.owner.is_here else ""


def _elapsed(entry: Entry) -> str:
    return format_duration(seconds_between(entry.started, entry.ended)) if entry.started else ""
