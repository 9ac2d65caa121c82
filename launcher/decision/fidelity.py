"""Decides a run's fidelity, from what its attempts were seen to do."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from launcher.decision.steps import extras_fidelity
from launcher.inside.safe_train_inside.protocol import Applied, Event, Progress, Reread, Resumed, Training
from launcher.model.fidelity import CHANGED, EQUIVALENT, EXACT, UNVERIFIED, Caveat, worst
from launcher.model.job import Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, Ladder
from launcher.model.run import Attempt, merged
from launcher.model.traces import Traces
from launcher.remedies.batch_effects import kept_examples
from launcher.remedies.table import remedy
from launcher.units import format_duration

_TEXT = re.compile(r"\.(csv|tsv|txt|log|jsonl?|ya?ml|toml|ini|md|html|py|png|jpg|lock)$", re.IGNORECASE)
_MODEL = re.compile(r"\.(pt|pth|h5|hdf5|keras|safetensors)$|ckpt|checkpoint", re.IGNORECASE)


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
    for attempt in [each for each in attempts[:-1] if resumed and each.steps] + [last]:
        for name in dict.fromkeys(
            [*attempt.position.knobs, *(each.remedy for each in attempt.events(Applied))]
        ):
            caveats += remedy(name).caveats(typed, attempt, plan) if name != ACCUMULATION else []
    caveats += [Caveat(extras_fidelity(ladder.rungs[number - 1])) for number in last.position.rungs]
    caveats += [*_other_rate(typed, last.training), *_edits(attempts, traces), *_resumes(attempts, traces)]
    caveats += [Caveat(EXACT, event.say) for event in last.events(Event) if event.say]
    return list(dict.fromkeys(caveats))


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


def _resumes(attempts: Sequence[Attempt], traces: Traces) -> Iterator[Caveat]:
    last = attempts[-1]
    ours = [
        *filter(None, [last.resumed_from]),
        *(file for each in last.events(Resumed) for file in each.files),
    ]
    fresh = max((at for at, each in enumerate(attempts) if not each.events(Resumed)), default=0)
    for before, attempt in pairwise(attempts[fresh:]):
        # Each rank and each training has its own.
        if resumes := attempt.events(Resumed):
            yield Caveat(worst(each.fidelity for each in resumes), _work_lost(resumes[-1], before))
    if last.resumed_from:
        name = os.path.basename(last.resumed_from)
        if any(_within(each.path, last.resumed_from) for each in last.events(Reread)):
            yield Caveat(EQUIVALENT, f"It went on from {name}, so the data may have come in another order.")
        else:
            yield Caveat(UNVERIFIED, f"It was told to go on from {name}, but was not seen to read it.")
    trainers = {each.process: each for each in last.events(Progress) if each.steps}
    for read in last.events(Reread):
        is_model = (read.saved and not _TEXT.search(read.path)) if trainers else _MODEL.search(read.path)
        trains = read.process in trainers or not trainers
        if is_model and trains and not read.step and not any(_within(read.path, each) for each in ours):
            yield _reloaded(read.path, read.saved, trainers.get(read.process), attempts[0])
            break


def _work_lost(resumed: Resumed, before: Attempt) -> str:
    if not resumed.saved or not before.ended:
        return ""
    lost = datetime.fromisoformat(before.ended).timestamp() - resumed.saved
    return f"{format_duration(lost)} of attempt {before.number}'s work was lost." if lost > 0 else ""


def _within(path: str, whole: str) -> bool:
    return path.rstrip("*").startswith(whole.removesuffix(".index"))


def _reloaded(path: str, saved_at: int, now: Progress | None, first: Attempt) -> Caveat:
    said = f"The script loaded {os.path.basename(path)}, which an earlier attempt had saved"
    total = max((each.total_steps or 0 for each in first.events(Progress)), default=0)
    if now and total == saved_at + now.steps:
        return Caveat(EQUIVALENT, f"{said}, and made the rest of its {total} updates.")
    if now and total:
        return Caveat(CHANGED, f"{said}. It made {saved_at + now.steps} updates in all, not {total}.")
    return Caveat(
        CHANGED, f"{said}, and trained on from it. Check that it did not train longer than you meant."
    )
