"""The sweeps among a report's runs."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from launcher.model.run import moment
from launcher.results.history.labels import Label, read_label
from launcher.results.history.records import Records
from launcher.results.history.summary import Summary
from launcher.run.narration import describe_settings


class Row(NamedTuple):
    label: Label
    run: Summary | None  # the job's latest


@dataclass(frozen=True)
class Sweep:
    rows: list[Row]  # by their jobs' numbers

    @property
    def keys(self) -> list[str]:
        return [*dict.fromkeys(key for row in self.rows for key in row.label.values)]

    @property
    def name(self) -> str:
        names = {row.label.name for row in self.rows}
        return names.pop() if len(names) == 1 else ""

    @property
    def ways(self) -> dict[str, list[int]]:
        """The finished jobs, by how they were run. Those that are exact count as one way."""
        ways, edits = defaultdict(list), other_code([run for _, run in self.rows if run])
        for label, run in self.rows:
            if run and run.status == "succeeded":
                ways[_way(label, run) + ", with other code" * (run.id in edits)].append(label.job)
        return dict(ways)

    @property
    def is_mixed(self) -> bool:
        return len(self.ways) > 1


def other_code(runs: Sequence[Summary]) -> dict[str, str]:
    """By run, which of its files had been edited since an earlier job of its sweep ran them."""
    first: dict[tuple[int, str], tuple[int | None, int | None]] = {}
    found = {}
    for run in sorted((each for each in runs if each.sweep), key=lambda each: moment(each.started)):
        for path, checksum in run.code.items():
            job, then = first.setdefault((run.sweep or 0, path), (run.job, checksum))
            if then != checksum and job != run.job:
                found[run.id] = (
                    f"{os.path.basename(path)} had been edited since job {job} of its sweep ran it."
                )
    return found


def _way(label: Label, run: Summary) -> str:
    if label.edited:
        return "with another command, given at a retry"
    if run.fidelity == "exact":
        return "as typed, or with an exact rescue"
    used = describe_settings({**{each["remedy"]: each["value"] for each in run.recoveries}, **run.settings})
    return f"with {used} ({run.fidelity})" if used else f"with the typed settings, but {run.fidelity}"


def find_sweeps(records: Records, runs: Sequence[Summary], unstarted: Sequence[Label]) -> list[Sweep]:
    """Each is whole, even if some of its jobs ended before the report's time."""
    if not any(brief.sweep for brief in runs) and not any(label.sweep for label in unstarted):
        return []
    briefs = {brief.id: brief for brief in runs}
    labels = {run_id: label for run_id in records.ids() if (label := read_label(run_id))}
    recent = [*unstarted, *(label for run_id, label in labels.items() if run_id in briefs)]
    sweeps: dict[tuple[str, int | None], dict[int, Row]] = {(e.added, e.sweep): {} for e in recent if e.sweep}
    found = [
        (brief, label)
        for run_id, label in labels.items()
        if (label.added, label.sweep) in sweeps and (brief := briefs.get(run_id) or records.summary(run_id))
    ]
    rows = [Row(label, brief) for brief, label in sorted(found, key=lambda pair: moment(pair[0].started))]
    for row in [*rows, *(Row(label, None) for label in unstarted if label.sweep)]:
        sweeps[row.label.added, row.label.sweep][row.label.job] = row
    return [Sweep([jobs[job] for job in sorted(jobs)]) for _, jobs in sorted(sweeps.items()) if jobs]
