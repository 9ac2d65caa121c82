"""What a failed attempt showed of the program that failed. It is pure."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from launcher.discovery.names import Role, role_of
from launcher.inside.safe_train_inside.edits.given import is_same_site, site_of
from launcher.inside.safe_train_inside.protocol import Died, Ended, Given, Progress, Started, Training, Used
from launcher.model.failure import Kind
from launcher.model.ladder import BATCH_SIZE, EVALUATION_BATCH, LOADER_WORKERS
from launcher.model.run import Attempt, merged
from launcher.record.secrets import mask_command

_OF_MEMORY = re.compile(r"memory|OOM|exhausted|alloc|cudnn|cublas", re.IGNORECASE)


class Seen(NamedTuple):
    """It is stored with what a run learns, so it holds only what JSON does. See `Given` for most of it."""

    program: str = ""
    arguments: Sequence[str] = ()
    folder: str = ""
    notebook: bool = False
    values: Mapping[str, int] = {}
    described: Mapping[str, str] = {}
    loaders: Sequence[Mapping[str, Any]] = ()
    later_fits: Sequence[Mapping[str, Any]] = ()  # those that only a retry came to
    files: Sequence[str] = ()  # that it read or imported
    batch: int | None = None  # as its model was given it
    evaluation_batch: int | None = None
    cards: int = 1
    trains: bool = False  # a run of this program has made steps
    follows_training: bool = False  # another program has, and this one has no optimiser


def gather(attempts: Sequence[Attempt]) -> dict[str, Seen]:
    """For each knob, the latest failure that it could cure and that had it as typed."""
    found: dict[str, Seen] = {}
    for attempt in attempts:
        seen = _of_failure(attempt) if attempt.kind and attempt.kind.retryable else None
        if seen is None:
            continue
        knobs = attempt.position.knobs
        evaluates = attempt.phase == "evaluation"
        if BATCH_SIZE not in knobs and not (evaluates and seen.follows_training):
            found[BATCH_SIZE] = seen
        elif BATCH_SIZE in found and not evaluates and seen.program == found[BATCH_SIZE].program:
            found[BATCH_SIZE] = _with_later_fit(found[BATCH_SIZE], seen, int(knobs[BATCH_SIZE]))
        if evaluates and EVALUATION_BATCH not in knobs:
            found[EVALUATION_BATCH] = seen
        if attempt.kind is Kind.HOST_OOM and LOADER_WORKERS not in knobs:
            found[LOADER_WORKERS] = seen
    return found


def _with_later_fit(first: Seen, seen: Seen, batch: int) -> Seen:
    """A retry may get past the fit that failed, and fail in the next."""
    known = [site_of(each) for each in (*first.loaders, *first.later_fits)]
    failed = [each for each in seen.loaders if each["call"] == "fit"][-1:]
    new = [
        each
        for each in failed
        if each["sizes"].get(BATCH_SIZE, 0) > batch or not any(is_same_site(site_of(each), s) for s in known)
    ]
    return first._replace(later_fits=[*first.later_fits, *new])


def _of_failure(attempt: Attempt) -> Seen | None:
    starts = {each.process: each for each in attempt.events(Started)}
    given = {each.process: each for each in attempt.events(Given)}
    process = _failed_process(attempt, starts, given)
    if process is None:
        return None
    program = starts[process].program
    # A rank that was spawned or forked has its settings from its parent.
    line = [each for each in _line_of(process, starts) if starts[each].program == program][::-1]
    forks = [
        each.process for each in attempt.events(Died) if each.parent == process and each.process not in starts
    ]
    events = [given[each] for each in (*line, *forks[:1]) if each in given]
    used = [each for each in attempt.events(Used) if each.process in line]
    training = merged(each for each in attempt.events(Training) if each.process in (*line, *forks))
    trained = {
        starts[p].program for each in attempt.events(Progress) if each.steps and (p := each.process) in starts
    }
    ended = [starts[each.process].program for each in attempt.events(Ended) if each.process in starts]
    # With no framework to ask, a program's name must tell.
    named = {each for each in ended if role_of(os.path.basename(each)) is Role.TRAINING}
    ranks = {each.rank for each in starts.values() if each.rank is not None}
    return Seen(
        program=program,
        arguments=mask_command(events[0].arguments) if events else [],
        folder=events[0].folder if events else "",
        notebook=any(each.notebook for each in events),
        values={name: value for each in events for name, value in each.values.items()},
        described={name: text for each in events for name, text in each.described.items()},
        loaders=next((each.loaders for each in reversed(events) if each.loaders), []),
        files=list(dict.fromkeys(path for each in used for path in (*each.inputs, *each.modules))),
        batch=training.batch,
        evaluation_batch=training.evaluation_batch,
        cards=max(len(attempt.gpus), len(ranks), 1),
        trains=program in trained,
        follows_training=bool((trained | named) - {program}) and training.learning_rate is None,
    )


def _failed_process(
    attempt: Attempt, starts: Mapping[int, Started], given: Mapping[int, Given]
) -> int | None:
    deaths = attempt.events(Died)
    deaths = [each for each in deaths if each.process not in {other.parent for other in deaths}]
    deaths.sort(key=lambda each: not _OF_MEMORY.search(f"{each.error} {each.message}"))
    dead = [each.process if each.process in starts else each.parent for each in deaths]
    # One that was killed says nothing, and one that calls `sys.exit` ends like any other.
    ended = {each.process for each in attempt.events(Ended, Died)}
    latest = sorted((p for p in starts if starts[p].program), key=lambda p: (p in ended, -starts[p].time))
    process = next((each for each in (*dead, *latest) if each in starts), None)
    if process is None:
        return None
    # A notebook's kernel hands its error on, and lives.
    kernels = [p for p in starts if p in given and given[p].notebook and process in _line_of(p, starts)]
    return kernels[-1] if kernels else process


def _line_of(process: int, starts: Mapping[int, Started]) -> Iterator[int]:
    """The process, its parent, and so on."""
    for _ in starts:
        if process in starts:
            yield process
            process = starts[process].parent
