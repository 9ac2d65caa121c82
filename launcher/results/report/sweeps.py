"""A sweep as a table, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from launcher.results.history.night import Night, Unstarted
from launcher.results.history.summary import Outcome, Summary
from launcher.results.history.sweeps import Row, Sweep, other_code
from launcher.results.report import words
from launcher.units import format_duration

_LONGEST_VALUE = 40
_LONGEST_NOTE = 300
_MOST_WAYS = 6


class Line(NamedTuple):
    job: int
    values: list[str]
    outcome: Outcome
    said: str  # the outcome in words
    fidelity: str
    took: str
    changes: str
    run: str | None


class Table(NamedTuple):
    title: str
    keys: list[str]
    lines: list[Line]
    notes: list[str]  # what went wrong, once for all the jobs that it happened to


def tables(night: Night) -> list[Table]:
    unstarted = {job.job: job for job in night.unstarted}
    return [_table(sweep, unstarted) for sweep in night.sweeps]


def outside_sweeps(night: Night) -> tuple[list[Summary], list[Unstarted]]:
    return [run for run in night.runs if not run.sweep], [j for j in night.unstarted if not j.label.sweep]


def mixed_settings(night: Night) -> list[str]:
    return [
        f"{_title(sweep)} has mixed settings, so its results are not comparable as they stand. {_ways(sweep)}"
        for sweep in night.sweeps
        if sweep.is_mixed
    ]


def _ways(sweep: Sweep) -> str:
    ways = sorted(sweep.ways.items(), key=lambda way: -len(way[1]))
    said = [f"{words.numbers(jobs).capitalize()} ran {words.one_line(way, 200)}." for way, jobs in ways]
    return " ".join(said[:_MOST_WAYS] + ["The table has the rest."] * (len(said) > _MOST_WAYS))


def _title(sweep: Sweep) -> str:
    jobs = words.numbers(row.label.job for row in sweep.rows)
    return f"Sweep {words.one_line(sweep.name, 60)} ({jobs})" if sweep.name else f"The sweep of {jobs}"


def _table(sweep: Sweep, unstarted: dict[int, Unstarted]) -> Table:
    keys, troubles = sweep.keys, defaultdict(list)
    edits = other_code([run for _, run in sweep.rows if run])
    for row in sweep.rows:
        for trouble in filter(None, [_trouble(row, unstarted), edits.get(row.run.id if row.run else "")]):
            troubles[words.one_line(trouble, _LONGEST_NOTE)].append(row.label.job)
    notes = [f"{words.numbers(jobs).capitalize()}: {text}" for text, jobs in troubles.items()]
    lines = [_line(row, keys) for row in sweep.rows]
    if any(line.outcome in ("failed", "interrupted") for line in lines):
        notes.append("See one with safe-train show JOB. Run it again with safe-train queue retry JOB.")
    return Table(_title(sweep), [words.one_line(key, _LONGEST_VALUE) for key in keys], lines, notes)


def _line(row: Row, keys: Sequence[str]) -> Line:
    label, run = row
    values = [words.one_line(label.values.get(key, ""), _LONGEST_VALUE) for key in keys]
    if not run:
        return Line(label.job, values, "waiting", "Not started", "", "", "", None)
    changes = ", ".join(filter(None, ["another command" * label.edited, words.changes(run)]))
    said, took = words.LABELS[run.outcome], format_duration(run.seconds)
    return Line(
        label.job, values, run.outcome, said, words.fidelity(run), took, words.one_line(changes, 120), run.id
    )


def _trouble(row: Row, unstarted: dict[int, Unstarted]) -> str:
    run = row.run
    if not run:
        job = unstarted[row.label.job]
        return job.reason or job.hindrance or "Still in the queue. See safe-train queue list."
    if run.outcome == "changed":
        return words.next_step(run)
    if run.outcome in ("failed", "interrupted"):
        return " ".join(filter(None, [words.story(run), run.advice, *(f"| {e}" for e in run.evidence[:1])]))
    return words.slowness(run)
