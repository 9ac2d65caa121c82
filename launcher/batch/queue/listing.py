"""The queue in words, as a table and as JSON."""

import shlex
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, get_args

from launcher.batch.queue.entry import Entry, State
from launcher.batch.slurm.ticket import read_record
from launcher.results.report.words import one_line, short_command
from launcher.run.narration import describe_settings
from launcher.system.console import Tone
from launcher.units import format_duration

HEADINGS = ("ID", "STATE", "GPU", "TIME", "RUN", "COMMAND", "NOTE")
_PUBLIC = "id state command folder added started ended run gpus slurm_job exit_code reason"
_LONGEST = 80


def as_document(entry: Entry) -> dict[str, Any]:
    host = entry.owner.host if entry.owner and not entry.slurm_job else None
    return {**{name: getattr(entry, name) for name in _PUBLIC.split()}, "host": host}


def row(entry: Entry) -> tuple[str, ...]:
    return (
        str(entry.id),
        "stopping" if entry.stop else entry.state,
        ",".join(one_line(card, 12) for card in entry.gpus),
        _elapsed(entry),
        one_line(entry.run or "", _LONGEST),
        one_line(short_command(entry.command), _LONGEST),
        one_line(_note(entry), 2 * _LONGEST),
    )


def table(entries: Sequence[Entry]) -> str:
    rows = [HEADINGS, *map(row, entries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)


def describe_change(entry: Entry) -> tuple[str, Tone]:
    head = f"Job {entry.id}"
    if entry.state == "running":
        place = f"GPU {', '.join(entry.gpus)}" if entry.gpus else "the CPU"
        return f"{head} started on {place}{_host(entry)}: {one_line(shlex.join(entry.command), 200)}", "plain"
    if entry.state == "succeeded":
        return f"{head} succeeded in {_elapsed(entry)}. {_note(entry)}".strip(), "good"
    if entry.state in ("failed", "interrupted"):
        verb = "failed" if entry.state == "failed" else "was interrupted"
        more = f"\nSee: safe-train show {entry.run}" if entry.run else ""
        return f"{head} {verb}. {entry.reason}{more}", "bad"
    return f"{head} is {entry.state}.", "plain"


def tally(entries: Sequence[Entry]) -> str:
    counts = Counter(entry.state for entry in entries)
    return ", ".join(f"{counts[state]} {state}" for state in get_args(State) if counts[state]) + "."


def _note(entry: Entry) -> str:
    if entry.reason:
        return entry.reason
    notes = [f"Slurm job {entry.slurm_job}"] if entry.slurm_job else []
    if entry.state == "waiting":
        notes.append("Waiting for a GPU")
    run = read_record(entry.run) if entry.state != "queued" else None
    if run and run.attempts and (len(run.attempts) > 1 or run.attempts[-1].settings):
        settings = describe_settings(run.attempts[-1].settings)
        notes.append(f"Attempt {len(run.attempts)}" + (f", with {settings}" if settings else ""))
    if entry.active and not entry.slurm_job and _host(entry):
        notes.append(f"Runs{_host(entry)}")
    return " ".join(f"{note}." for note in notes)


def _host(entry: Entry) -> str:
    return f" at {entry.owner.host}" if entry.owner and not entry.owner.is_here else ""


def _elapsed(entry: Entry) -> str:
    if not entry.started:
        return ""
    end = datetime.fromisoformat(entry.ended) if entry.ended else datetime.now().astimezone()
    return format_duration(max(end.timestamp() - datetime.fromisoformat(entry.started).timestamp(), 0))
