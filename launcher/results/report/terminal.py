"""The list of runs, one run and the night's report, as text."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence

from launcher.diagnosis.position import Position
from launcher.model.run import Attempt, Run
from launcher.record.paths import RunPaths
from launcher.results.history.night import Night
from launcher.results.history.summary import Outcome, Summary
from launcher.results.history.sweeps import other_code
from launcher.results.report import sweeps, words
from launcher.results.report.words import LABELS, one_line, visible, when
from launcher.run.narration import elapsed
from launcher.units import count, format_duration, format_size

_COLOURS = {"failed": "31", "interrupted": "35", "changed": "33", "rescued": "32", "finished": "32"}
_LONGEST_LINE = 300
_SHORTEST_COMMAND = 30


def runs_text(runs: Sequence[Summary], progress: Mapping[str, Position | None]) -> str:
    rows = [("RUN", "STARTED", "OUTCOME", "FIDELITY", "TOOK", "TRIES")]
    rows += [
        (
            one_line(run.id, 60),
            when(run.started),
            LABELS[run.outcome],
            words.fidelity(run) or "-",
            format_duration(run.seconds),
            str(run.attempts),
        )
        for run in runs
    ]
    head, *cells = words.aligned(rows)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _LONGEST_LINE
    room = max(width - len("  ".join(head)) - 2, _SHORTEST_COMMAND)
    lines, titles = ["  ".join([*head, "COMMAND"])], words.titles(runs)
    edits = other_code(runs)
    for row, run in zip(cells, runs, strict=True):
        row[2] = _paint(row[2], run.outcome)
        lines.append("  ".join([*row, one_line(titles[run.id], room)]))
        remark = words.progress_line(progress.get(run.id), max(width - 50, _SHORTEST_COMMAND))
        if run.recoveries or run.pace or (run.outcome == "failed" and (run.phase or run.exit_code == 0)):
            remark = remark or one_line(words.story(run), max(width - 4, _SHORTEST_COMMAND))
        lines += _indented(
            [remark, words.slowness(run) * (run.outcome == "running"), edits.get(run.id, "")], "    "
        )
    return "\n".join(lines)


def run_text(run: Run, brief: Summary, progress: Position | None) -> str:
    values = ", ".join(f"{key}={text}" for key, text in brief.values.items())
    facts = [
        ("Job", ", ".join(filter(None, [str(brief.job or ""), brief.name, values]))),
        ("Command", shlex.join(run.command)),
        ("Folder", run.folder),
        ("Host", run.host + f", Slurm job {run.slurm_job}" * bool(run.slurm_job)),
        ("Ladder", run.ladder),
        ("Started", when(run.started)),
        ("Took" if run.ended else "So far", _time_spent(brief)),
        ("Progress", words.position(progress) if progress else ""),
        ("Last line", one_line(progress.last_line, _LONGEST_LINE) if progress else ""),
        ("Pace", words.slowness(brief)),
        ("Settings", words.changes(brief) or "as typed"),
        ("Fidelity", words.fidelity_meaning(brief)),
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
    span = f"{when(attempt.started)}, {elapsed(attempt)} on {words.place(attempt.gpus)}"
    lines = [f"Changed: {change}" for change in attempt.changes]
    lines += [
        f"Held up to {format_size(card.peak)} of the {format_size(card.total)} on GPU {card.id}"
        for card in attempt.cards
        if card.peak and card.total
    ]
    lines += map(words.recovery, attempt.recoveries)
    lines += [words.ending(attempt)[1], *(f"| {line}" for line in attempt.evidence), *attempt.passed_over]
    return [visible(f"Attempt {attempt.number}: {span}"), *_indented(lines)]


def night_text(night: Night, limit: int) -> str:
    single, waiting = sweeps.outside_sweeps(night)
    outcomes, shown = night.outcomes, words.most_urgent(single, limit)
    tally = [_paint(f"{LABELS[name]}: {outcomes[name]:,}", name) for name in LABELS if outcomes[name]]
    tally += [f"Not started: {len(night.unstarted):,}"] * bool(night.unstarted)
    lines = [f"{_paint(text, 'changed')}\n" for text in sweeps.mixed_settings(night)]
    lines += [f"{words.headline(night)}. {words.period(night)}", " | ".join(tally)]
    if failures := night.failed_attempts:
        lines.append(f"{format_duration(night.seconds_lost)} lost in {count(failures, 'failed attempt')}.")
    for table in sweeps.tables(night):
        lines += ["", table.title, *_sweep_lines(table)]
    titles, unstarted = words.titles(shown), waiting[:limit]
    for brief in shown:
        lines += [
            "",
            f"{_paint(LABELS[brief.outcome], brief.outcome)}: {titles[brief.id]}",
            *_brief_lines(brief),
        ]
    for job in unstarted:
        lines += ["", f"Not started: {one_line(words.short_command(job.command), _LONGEST_LINE)}"]
        lines += _indented([words.unstarted_step(job)])
    if left_out := len(single) + len(waiting) - len(shown) - len(unstarted):
        lines += ["", f"And {left_out:,} more. Raise --limit to see them."]
    return "\n".join(lines).rstrip()


def _sweep_lines(table: sweeps.Table) -> list[str]:
    rows = [["JOB", *table.keys, "OUTCOME", "FIDELITY", "TOOK", "WITH" * any(e.changes for e in table.lines)]]
    rows += [
        [str(e.job), *e.values, e.said, e.fidelity or "-", e.took or "-", e.changes] for e in table.lines
    ]
    head, *cells = words.aligned(rows)
    for row, line in zip(cells, table.lines, strict=True):
        row[-4] = _paint(row[-4], line.outcome)
    return [*("  " + "  ".join(row).rstrip() for row in [head, *cells]), *_indented(table.notes)]


def _brief_lines(brief: Summary) -> list[str]:
    lines = [f"{brief.id}, {_time_spent(brief)}", words.story(brief)]
    if words.fidelity(brief):
        plain = brief.outcome == "finished" and brief.fidelity == "exact"
        lines.append(f"Fidelity: {'exact.' if plain else words.fidelity_meaning(brief)}")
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
