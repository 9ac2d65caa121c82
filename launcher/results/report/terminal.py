"""The list of runs, one run and the night's report, as text."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence

from launcher.model.run import Attempt, Run
from launcher.record.paths import RunPaths
from launcher.results.history.night import Night
from launcher.results.history.summary import Outcome, Summary
from launcher.results.report import words
from launcher.results.report.words import LABELS, count, one_line, visible, when
from launcher.run.narration import describe_settings
from launcher.units import format_duration, format_size

_COLOURS = {"failed": "31", "interrupted": "35", "changed": "33", "rescued": "32", "finished": "32"}
_LONGEST_LINE = 300
_SHORTEST_COMMAND = 30


def runs_text(runs: Sequence[Summary]) -> str:
    rows = [("RUN", "STARTED", "OUTCOME", "TOOK", "TRIES")]
    rows += [
        (
            one_line(run.id, 60),
            when(run.started),
            LABELS[run.outcome],
            format_duration(run.seconds),
            str(run.attempts),
        )
        for run in runs
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = (
        shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths)
        if sys.stdout.isatty()
        else _LONGEST_LINE
    )
    cells = [[text.ljust(width) for text, width in zip(row, widths, strict=True)] for row in rows]
    cells[0].append("COMMAND")
    titles = words.titles(runs)
    for row, run in zip(cells[1:], runs, strict=True):
        row[2] = _paint(row[2], run.outcome)
        row.append(one_line(titles[run.id], max(room, _SHORTEST_COMMAND)))
    return "\n".join("  ".join(row) for row in cells)


def run_text(run: Run, brief: Summary) -> str:
    facts = [
        ("Command", shlex.join(run.command)),
        ("Folder", run.folder),
        ("Host", run.host + f", Slurm job {run.slurm_job}" * bool(run.slurm_job)),
        ("Ladder", run.ladder),
        ("Started", when(run.started)),
        ("Took" if run.ended else "So far", _time_spent(brief)),
        ("Settings", describe_settings(brief.settings) or "as typed"),
        ("Files", str(RunPaths.of(run.id).folder)),
    ]
    lines = [f"{_paint(LABELS[brief.outcome], brief.outcome)}: run {visible(run.id)}"]
    lines += _indented([f"{label:<9} {text}" for label, text in facts if text])
    for attempt in run.attempts:
        lines += ["", *_attempt_lines(attempt)]
    closing = [run.reason, *run.remarks, *(f"Warning: {text}" for text in run.warnings)]
    closing += [f"Earlier checkpoints were copied to {path}" for path in run.protected]
    closing += [f"What to do: {step}"] if (step := words.next_step(brief)) else []
    return "\n".join([*lines, "", *_indented(closing, "")]).rstrip()


def _attempt_lines(attempt: Attempt) -> list[str]:
    span = f"{when(attempt.started)}, {words.duration(attempt)} on {words.place(attempt.gpus)}"
    lines = [f"Changed: {change}" for change in attempt.changes]
    lines += [
        f"Held up to {format_size(card.peak)} of the {format_size(card.total)} on GPU {card.id}"
        for card in attempt.cards
        if card.peak and card.total
    ]
    lines += [words.ending(attempt)[1], *(f"| {line}" for line in attempt.evidence)]
    return [visible(f"Attempt {attempt.number}: {span}"), *_indented(lines)]


def night_text(night: Night, limit: int) -> str:
    outcomes, shown = night.outcomes, words.most_urgent(night.runs, limit)
    tally = [_paint(f"{LABELS[name]}: {outcomes[name]:,}", name) for name in LABELS if outcomes[name]]
    tally += [f"Not started: {len(night.unstarted):,}"] * bool(night.unstarted)
    lines = [f"{words.headline(night)}. {words.period(night)}", " | ".join(tally)]
    if failures := night.failed_attempts:
        lines.append(f"{format_duration(night.seconds_lost)} lost in {count(failures, 'failed attempt')}.")
    titles, unstarted = words.titles(shown), night.unstarted[:limit]
    for brief in shown:
        lines += [
            "",
            f"{_paint(LABELS[brief.outcome], brief.outcome)}: {titles[brief.id]}",
            *_brief_lines(brief),
        ]
    for job in unstarted:
        lines += ["", f"Not started: {one_line(words.short_command(job.command), _LONGEST_LINE)}"]
        lines += _indented([words.unstarted_step(job)])
    if left_out := len(night.runs) + len(night.unstarted) - len(shown) - len(unstarted):
        lines += ["", f"And {left_out:,} more. Raise --limit to see them."]
    return "\n".join(lines).rstrip()


def _brief_lines(brief: Summary) -> list[str]:
    lines = [f"{brief.id}, {_time_spent(brief)}", words.story(brief)]
    lines += [
        f"| {one_line(line, _LONGEST_LINE)}" for line in brief.evidence[:1] if brief.outcome == "failed"
    ]
    lines += [f"What to do: {step}"] if (step := words.next_step(brief)) else []
    return _indented(lines)


def _time_spent(brief: Summary) -> str:
    waited = f"{format_duration(brief.seconds_waiting)} spent waiting" * (brief.seconds_waiting >= 60)
    return ", ".join(filter(None, [format_duration(brief.seconds), words.cost(brief), waited]))


def _indented(texts: Sequence[str], indent: str = "  ") -> list[str]:
    """A quoted line break must not pass for a line of ours, so what follows it is set further in."""
    return [indent + visible(text).replace("\n", f"\n{indent}    ") for text in texts if text]


def _paint(text: str, outcome: Outcome) -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[1;{_COLOURS.get(outcome, '36')}m{text}\x1b[0m"
