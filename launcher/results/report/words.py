"""The words that the terminal, the page and notifications have in common."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from launcher.decision.pace import describe_pace
from launcher.diagnosis.position import Position
from launcher.model.failure import Kind
from launcher.model.fidelity import MEANINGS
from launcher.model.run import Attempt, Pace, moment
from launcher.results.history.night import Night, Unstarted
from launcher.results.history.summary import Outcome, Summary
from launcher.run.narration import describe_settings, describe_slowness, during
from launcher.system.console import printable
from launcher.units import count, format_duration

# In the order of a report: what needs the reader comes first.
LABELS: dict[Outcome, str] = {
    "failed": "Failed",
    "interrupted": "Interrupted",
    "changed": "Finished, changed",
    "rescued": "Rescued",
    "finished": "Finished",
    "running": "Running",
    "waiting": "Waiting",
}
_CAUSES = {
    Kind.GPU_OOM: "Ran out of GPU memory",
    Kind.GPU_INIT: "A GPU library found no memory to start in",
    Kind.GPU_BUSY: "Other programs held the GPU",
    Kind.GPU_FAULT: "The GPU or its driver failed",
    Kind.HOST_OOM: "Ran out of the machine's own memory",
    Kind.ENVIRONMENT: "A driver or library is missing or mismatched",
    Kind.OTHER: "The script stopped with an error of its own",
}
_LONGEST_TITLE = 160
_PYTHON = re.compile(r"python[\d.]*(\.exe)?", re.IGNORECASE)
# Marks that reorder or break a line, and the halves that stand for bytes which were not UTF-8.
_UNSHOWABLE = re.compile("[\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], printable(text))


def one_line(text: str, longest: int) -> str:
    """Leaves out the middle, since similar commands differ at their end."""
    text = visible(text).replace("\n", "\\n").replace("\t", " ")
    half = (longest - 3) // 2
    return text if len(text) <= longest else f"{text[: longest - 3 - half]}...{text[-half:]}"


def aligned(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [list(map(str.ljust, row, widths)) for row in rows]


def short_command(command: Sequence[str]) -> str:
    """Without the interpreter, which tells no run from another."""
    program = _last_part(command[0]) if command else ""
    if _PYTHON.fullmatch(program) and command[1:] and not command[1].startswith("-"):
        return shlex.join(command[1:])
    return shlex.join([program, *command[1:]])


def titles(runs: Sequence[Summary], numbered: bool = True) -> dict[str, str]:
    """A name for each run's id. Where one command ran in several folders, the folder is part of it."""
    folders: dict[tuple[str, ...], set[str]] = {}
    for brief in runs:
        folders.setdefault(tuple(brief.command), set()).add(brief.folder)
    return {
        brief.id: _job_title(brief, numbered)
        + one_line(short_command(brief.command), _LONGEST_TITLE)
        + f" (in {one_line(_last_part(brief.folder), 40)})" * (len(folders[tuple(brief.command)]) > 1)
        for brief in runs
    }


def _job_title(brief: Summary, numbered: bool) -> str:
    title = f"job {brief.job} {brief.name}".rstrip() if brief.job and numbered else brief.name
    return f"[{one_line(title, 60)}] " if title else ""


def _last_part(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def numbers(ids: Iterable[int], most: int = 6) -> str:
    """Like `job 3` or `jobs 1-24, 30`."""
    ids = sorted(ids)
    spans = [[n for _, n in span] for _, span in groupby(enumerate(ids), key=lambda pair: pair[1] - pair[0])]
    words = [f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans]
    return f"job{'s' * (len(ids) > 1)} " + ", ".join(words[:most] + ["..."] * (len(words) > most))


def cost(brief: Summary) -> str:
    if not brief.causes:
        return ""
    return f"{format_duration(brief.seconds_lost)} lost in {count(len(brief.causes), 'failed attempt')}"


def when(time: float | str) -> str:
    local = datetime.fromtimestamp(moment(time) if isinstance(time, str) else time)
    year = f" {local.year}" * (abs((datetime.now() - local).days) > 180)
    return f"{local:%a} {local.day} {local:%b}{year} {local:%H:%M}"


def headline(night: Night) -> str:
    total, finished = len(night.runs) + len(night.unstarted), night.finished
    if total == finished:
        return {0: "No runs", 1: "The run finished", 2: "Both runs finished"}.get(
            total, f"All {total:,} runs finished"
        )
    return f"{finished:,} of {count(total, 'run')} finished"


def period(night: Night) -> str:
    return "Nothing ran in the last 24 hours. " * night.earlier + f"Since {when(night.since)}."


def most_urgent(runs: Sequence[Summary], limit: int) -> list[Summary]:
    """Of runs in the order of their start. Where not all of one outcome fit, the latest do."""
    chosen: list[Summary] = []
    for outcome in LABELS:
        if room := limit - len(chosen):
            chosen += [brief for brief in runs if brief.outcome == outcome][-room:]
    return chosen


def story(brief: Summary) -> str:
    """What happened, in a sentence or two. Empty for a run with nothing to tell."""
    cause = f"{_CAUSES[brief.causes[-1]]}{during(brief.phase)}." if brief.causes else ""
    return " ".join(filter(None, [cause, _sequel(brief), slowness(brief)]))


def slowness(brief: Summary) -> str:
    if not brief.pace:
        return ""
    return (describe_slowness if brief.outcome == "running" else describe_pace)(Pace(**brief.pace))


def _sequel(brief: Summary) -> str:
    if brief.outcome == "waiting":
        pending = brief.slurm_job and not brief.attempts
        return (
            f"Submitted as Slurm job {brief.slurm_job}."
            if pending
            else "Waiting for a GPU or its next attempt."
        )
    if brief.outcome == "failed" and brief.exit_code == 0:
        return f"The command exited with code 0 all the same. {brief.reason}"
    if brief.outcome in ("failed", "interrupted"):
        cause_says_it = (
            brief.outcome == "failed" and brief.evidence and not any(k.retryable for k in brief.causes[-1:])
        )
        return "" if cause_says_it else brief.reason
    if used := changes(brief):
        return f"{'Running' if brief.outcome == 'running' else 'Finished'} with {used}."
    return "Retried with the same settings." if brief.causes else ""


def changes(brief: Summary) -> str:
    in_place = ", ".join(_remedy(each) for each in {r["remedy"]: r for r in brief.recoveries}.values())
    return ", ".join(
        filter(None, [describe_settings(brief.settings), in_place and f"{in_place} applied in place"])
    )


def recovery(fields: Mapping[str, Any]) -> str:
    step = f" at step {fields['step']}" if fields.get("step") is not None else ""
    head = f"Rescued in place{during(fields.get('phase'))}{step}"
    return f"{head}: {_remedy(fields)} ({fields.get('fidelity')}). {fields.get('say') or ''}".rstrip()


def _remedy(fields: Mapping[str, Any]) -> str:
    value = fields.get("value", True)
    return str(fields.get("remedy")) + ("" if value is True else f" {value}")


def fidelity(brief: Summary) -> str:
    """Only a run that has succeeded has a model to vouch for."""
    return brief.fidelity if brief.status == "succeeded" else ""


def fidelity_meaning(brief: Summary) -> str:
    return f"{brief.fidelity}. {MEANINGS[brief.fidelity]}" if fidelity(brief) else ""


def position(progress: Position) -> str:
    """Like `epoch 3/10, step 250, about 12m left`."""
    counts = [("epoch", progress.epoch, progress.total_epochs), ("step", progress.step, progress.total_steps)]
    parts = [f"{unit} {at}" + f"/{total}" * bool(total) for unit, at, total in counts if at is not None]
    parts += ["evaluating"] * (progress.phase == "evaluation")
    if progress.ends and (left := progress.ends - datetime.now().timestamp()) > 0:
        parts.append(f"about {format_duration(left if left < 120 else 60 * round(left / 60))} left")
    return ", ".join(parts)


def progress_line(progress: Position | None, longest: int) -> str:
    if not progress:
        return ""
    quote = progress.last_line and f"| {one_line(progress.last_line, longest)}"
    return " ".join(filter(None, [one_line(position(progress), 100), quote]))


def next_step(brief: Summary) -> str:
    if brief.outcome == "changed":
        change = (
            "It is not the experiment that was typed"
            if brief.effective_batch_kept
            else "Its effective batch was smaller"
        )
        return f"{change}, so compare its results with care."
    if brief.outcome == "interrupted" and brief.slurm_job and not brief.attempts:
        return f"Look for the cause with sacct --jobs {brief.slurm_job}, and submit it again."
    if brief.outcome == "interrupted" and brief.job:
        return f"Go on with it: safe-train queue retry {brief.job}"
    if brief.outcome == "interrupted":
        return "Start it again. If it was queued, use safe-train queue retry."
    if brief.outcome == "failed" and brief.attempts:
        return brief.advice or f"Read the end of its log: safe-train logs {brief.id}"
    return brief.advice


def unstarted_step(job: Unstarted) -> str:
    if job.reason:
        return f"{job.reason} Then: safe-train queue retry {job.job}"
    if job.hindrance:
        return f"Job {job.job} cannot start. {job.hindrance}"
    return f"Job {job.job} is still in the queue. If no runner is at work, start one: safe-train queue run"


def ending(attempt: Attempt) -> tuple[Outcome, str]:
    if not attempt.ended:
        return "running", "Running"
    if attempt.kind and attempt.kind is not Kind.NONE:
        code = f", exit code {attempt.exit_code}" * (attempt.exit_code is not None)
        return "failed", f"Failed{during(attempt.phase)}: {attempt.kind.meaning} ({attempt.kind}{code})"
    if attempt.ended_by or attempt.exit_code != 0:
        return "interrupted", "Stopped"
    return "finished", "Finished"


def place(gpus: Sequence[str]) -> str:
    return f"GPU {', '.join(gpus)}" if gpus else "CPU"
