"""A run's fidelity, decided in this one place. It is the worst row that applies.

exact       Bytes lived elsewhere, or the same operators ran again on inputs known to be the same.
exact       A restart from the beginning, on the files as the first attempt found them.
unverified  A restart on other files or after talk with a server, or a resume from a checkpoint.
unverified  The script met a lack of memory and handled it itself, or went on without a training that died.
unverified  Events of the hooks were lost.
changed     Another learning rate, number of updates or script, or the user's own arguments and variables.

A remedy gives the row for itself. An adapter says of its slices what it could prove.
"""

import math
import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from launcher.decision.steps import extras_fidelity
from launcher.diagnosis.position import leading
from launcher.diagnosis.processes import lost_trainings
from launcher.inside.safe_train_inside.protocol import (
    FIDELITIES,
    Applied,
    Connected,
    Event,
    Lost,
    Raised,
    Resumed,
    Trained,
    Training,
)
from launcher.model.fidelity import CHANGED, EXACT, UNVERIFIED, Caveat
from launcher.model.job import Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, Ladder
from launcher.model.run import Attempt, merged, moment
from launcher.model.traces import Traces
from launcher.remedies.batch_effects import kept_examples
from launcher.remedies.table import remedy
from launcher.units import count, format_duration

_TEXT = re.compile(r"\.(csv|tsv|txt|log|jsonl?|ya?ml|toml|ini|md|html|py|png|jpg|lock)$", re.IGNORECASE)
_COUNTS_STEPS = re.compile(
    r"\W*(\w+\.)*((max|num|n|total|train\w*)[-_])*(steps|iters|iterations|updates)(=|$)"
)


def as_typed(attempts: Sequence[Attempt]) -> Training:
    return merged(each.training for each in attempts if BATCH_SIZE not in each.position.knobs)


def effective_batch_kept(attempt: Attempt, typed: Training, plan: Plan) -> bool:
    """Only what was seen counts."""
    return BATCH_SIZE not in attempt.position.knobs or (
        ACCUMULATION in attempt.position.knobs and kept_examples(typed, attempt, plan)
    )


def caveats_of(
    attempts: Sequence[Attempt], ladder: Ladder, plan: Plan, traces: Traces, typed: Training
) -> list[Caveat]:
    """`typed` is what was seen of the command as typed, in this run or in the one that it learned from."""
    last = attempts[-1]
    resumed = bool(last.resumed_from or last.events(Resumed))
    caveats = []
    # A resumed model is the work of the earlier attempts too.
    makers = [each for each in attempts[:-1] if resumed and each.steps] + [last]
    for attempt in makers:
        for name in dict.fromkeys(
            [*attempt.position.knobs, *(each.remedy for each in attempt.events(Applied))]
        ):
            caveats += remedy(name).caveats(typed, attempt, plan) if name != ACCUMULATION else []
    caveats += [Caveat(extras_fidelity(ladder.rungs[number - 1])) for number in last.position.rungs]
    if not effective_batch_kept(last, typed, plan) and _counts_steps(attempts):
        caveats += [
            Caveat(CHANGED, "The job counts steps, so with a smaller batch it has also seen less data.")
        ]
    caveats += [*_other_rate(typed, last.training), *_edits(attempts, traces), *_resumes(attempts)]
    caveats += [*_lost(attempts), *_other_files(attempts, traces), *_handled(last.events(Raised))]
    if any(each.events(Lost) for each in makers):
        caveats += [Caveat(UNVERIFIED, "Some of safe-train's notes on the job were lost, as on a full disk.")]
    # Of each remedy, the latest word among those of its worst fidelity.
    applied = sorted(last.events(Applied), key=lambda each: FIDELITIES.index(each.fidelity))
    caveats += {each.remedy: Caveat(each.fidelity, each.say) for each in applied if each.say}.values()
    others = [each for each in last.events(Event) if each.say and not isinstance(each, Applied)]
    caveats += [Caveat(EXACT, each.say) for each in others]
    return list(dict.fromkeys(caveats))


def _lost(attempts: Sequence[Attempt]) -> Iterator[Caveat]:
    """A worker takes the next trial after a restart, and not the one that it has lost."""
    *earlier, last = attempts
    if lost_trainings(last):
        yield Caveat(UNVERIFIED)
    for each in earlier:
        lost, begun = len(lost_trainings(each)), len(each.events(Trained))
        if lost and max(begun, len(last.events(Trained))) > 1:
            died = f"{lost} of {count(begun, 'training')} died in attempt {each.number}"
            yield Caveat(UNVERIFIED, f"{died}, and the script went on. Check that none is missing.")


def _handled(errors: Sequence[Raised]) -> Iterator[Caveat]:
    places = [*dict.fromkeys(os.path.basename(each.place) for each in errors if each.place)]
    times = sum(each.count for each in errors)
    if places:
        where = places[0] + " and elsewhere" * (len(places) > 1)
        often = "once" if times == 1 else f"{times:,} times"
        yield Caveat(UNVERIFIED, f"The script ran out of memory {often}, at {where}, and went on by itself.")
    elif errors:
        yield Caveat(UNVERIFIED, "Its output shows that it ran out of memory, and went on by itself.")


def _counts_steps(attempts: Sequence[Attempt]) -> bool:
    before, after = leading(attempts[0]).total_steps, leading(attempts[-1]).total_steps
    if before and after and BATCH_SIZE not in attempts[0].position.knobs:
        return before == after
    return any(map(_COUNTS_STEPS.match, attempts[-1].command))


def _other_rate(typed: Training, seen: Training) -> Iterator[Caveat]:
    before, after = typed.learning_rate, seen.learning_rate
    if before is not None and after is not None and not math.isclose(before, after, rel_tol=1e-6):
        yield Caveat(CHANGED, f"The learning rate was {after:g}, not {before:g} as in the command as typed.")


def _edits(attempts: Sequence[Attempt], traces: Traces) -> Iterator[Caveat]:
    last = traces.sources.get(str(attempts[-1].number), {})
    edited = {
        os.path.basename(path)
        for earlier in traces.sources.values()
        for path, checksum in earlier.items()
        if last.get(path, checksum) != checksum and path not in traces.written
    }
    if edited:
        yield Caveat(
            CHANGED,
            f"{', '.join(sorted(edited)[:5])} changed between the attempts. The last ran the new text.",
        )


def _resumes(attempts: Sequence[Attempt]) -> Iterator[Caveat]:
    fresh = max((at for at, each in enumerate(attempts) if not each.events(Resumed)), default=0)
    for before, attempt in pairwise(attempts[fresh:]):
        for resumed in attempt.events(Resumed)[-1:]:
            lost = moment(before.ended) - resumed.saved if before.ended and resumed.saved else 0
            yield Caveat(
                UNVERIFIED,
                f"{format_duration(lost)} of attempt {before.number}'s work was lost." * (lost > 0),
            )
    if checkpoint := attempts[-1].resumed_from:
        name = os.path.basename(checkpoint)
        yield Caveat(UNVERIFIED, f"It was told to go on from {name}, which may not hold all of its state.")


def _other_files(attempts: Sequence[Attempt], traces: Traces) -> Iterator[Caveat]:
    last = attempts[-1]
    ours = [
        *filter(None, [last.resumed_from]),
        *(file for each in last.events(Resumed) for file in each.files),
    ]
    read = [path for path in last.reread if not any(_within(path, each) for each in ours)]
    saved = [(path, last.reread[path]) for path in read if last.reread[path] and not _TEXT.search(path)]
    total = leading(attempts[0]).total_steps
    for path, step in saved[:1]:
        said = f"The script loaded {os.path.basename(path)}, which an earlier attempt had saved"
        if total == step + last.steps:
            yield Caveat(UNVERIFIED, f"{said}, and made the rest of its {total} updates.")
        else:
            yield Caveat(CHANGED, f"{said}. Check that it did not train longer than you meant.")
    for path in read[:1] if not saved else ():
        yield Caveat(UNVERIFIED, f"The job read {os.path.basename(path)} as an earlier attempt had left it.")
    if last.unlike_start and not ours:
        yield Caveat(UNVERIFIED, f"It did not start from the same files: {last.unlike_start}.")
    for used in [event for each in attempts[:-1] for event in each.events(Connected)][:1]:
        said = f"An earlier attempt talked to a server, through {used.client}"
        yield Caveat(UNVERIFIED, f"{said}. Check that the last one took the same work.")


def _within(path: str, whole: str) -> bool:
    return path.startswith(os.path.realpath(whole.removesuffix(".index")))
