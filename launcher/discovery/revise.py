"""Makes a better plan from what the failed attempts showed."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from launcher.command.program import locate
from launcher.discovery import loaders
from launcher.discovery.batch import find_batch, find_evaluation_batch
from launcher.discovery.choice import NotFound
from launcher.discovery.knobs import with_limits
from launcher.discovery.names import is_batch
from launcher.discovery.plan import settle
from launcher.discovery.seen import Seen
from launcher.discovery.setting import Origin
from launcher.discovery.source.module import read_source
from launcher.discovery.survey import Survey
from launcher.errors import UserError
from launcher.model.job import Job, Knob, Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, EVALUATION_BATCH, LOADER_WORKERS, Ladder
from launcher.settings.constants import SourceValue


def revise(
    plan: Plan, ladder: Ladder, job: Job, seen: Mapping[str, Seen], warn: Callable[[str], None]
) -> Plan:
    """`plan` is the one that was made before the job ran. `seen` is what `gather` gives."""
    steps = {BATCH_SIZE: _training, EVALUATION_BATCH: _evaluation, LOADER_WORKERS: _workers}
    for name, step in steps.items():
        try:
            plan = step(plan, ladder, job, seen[name]) if name in seen else plan
        except Exception as error:
            warn(f"What the job did could not be searched for its {name}: {error!r}")
    return plan


def _training(plan: Plan, ladder: Ladder, job: Job, seen: Seen) -> Plan:
    # The other knobs may be set already, so only those that are missing are looked for again.
    names = [name for name in ladder.changed_knobs if name == BATCH_SIZE or name in plan.missing]
    if not names or _was_edited(plan):
        return plan
    try:
        knobs, missing = settle(names, ladder, Survey(job, locate(job), seen=seen), _batch)
    except UserError:  # a binding of the ladder's that suits the command, but not the program that failed
        return plan
    if BATCH_SIZE in knobs and BATCH_SIZE in plan.knobs and not knobs[BATCH_SIZE].spans_gpus:
        same = knobs[BATCH_SIZE].bindings[:1] == plan.knobs[BATCH_SIZE].bindings[:1]
        knobs[BATCH_SIZE] = knobs[BATCH_SIZE]._replace(spans_gpus=same and plan.knobs[BATCH_SIZE].spans_gpus)
    kept = {name: knob for name, knob in plan.knobs.items() if name not in (*names, ACCUMULATION)}
    if BATCH_SIZE not in names and ACCUMULATION in plan.knobs:
        kept[ACCUMULATION] = plan.knobs[ACCUMULATION]
    return plan._replace(knobs={**kept, **knobs}, missing=missing)


def _was_edited(plan: Plan) -> bool:
    """Whether the user has changed the batch's own line since. That choice must stand."""
    places = [each.place for each in plan.knobs[BATCH_SIZE].bindings] if BATCH_SIZE in plan.knobs else []
    return any(
        isinstance(each, SourceValue) and each.context not in read_source(each.path) for each in places
    )


def _batch(survey: Survey) -> Knob:
    """A setting that accounts for what was seen, or else the loader itself. Raises NotFound."""
    seen = survey.seen or Seen()
    swept = any(
        is_batch(each.name) and each.origin is Origin.TYPED and "," in (each.text or "")
        for each in survey.settings
    )
    # A sweep over the batch would go on naming each trial after a size that it did not have.
    places = [] if swept else loaders.for_training(seen)
    later = loaders.bindings(loaders.arguments(seen, seen.later_fits, BATCH_SIZE))
    if not places:
        try:
            return find_batch(survey)
        except NotFound:
            # A model may be given two views of each example, so what it saw only settles a doubt.
            if not seen.batch or swept:
                raise
            return find_batch(survey, {seen.batch})
    size = places[0].old
    sizes = {size} if any(each["call"] == "fit" for each in seen.loaders) else {size, seen.batch or size}
    knob = Knob(BATCH_SIZE, loaders.bindings(places), size)
    with suppress(NotFound):
        found = find_batch(survey, sizes)
        last_resort = [knob.bindings] if found.bindings else []
        knob = found._replace(fallbacks=(*found.fallbacks, *last_resort))
    return knob._replace(bindings=(*knob.bindings, *later))


def _evaluation(plan: Plan, ladder: Ladder, job: Job, seen: Seen) -> Plan:
    if BATCH_SIZE not in ladder.changed_knobs or EVALUATION_BATCH in plan.knobs:
        return plan
    survey = Survey(job, locate(job), seen=seen)
    places = loaders.for_evaluation(seen, survey.only_evaluates)
    try:
        bindings = find_evaluation_batch(survey, {place.old for place in places})
    except NotFound:
        bindings = loaders.bindings(places)
    if not bindings:
        reason = f"{survey.program.word} was not seen to have a batch that the training does not share"
        return (
            plan._replace(missing={**plan.missing, EVALUATION_BATCH: reason})
            if seen.follows_training
            else plan
        )
    # With fewer examples than that, halving the setting would change nothing.
    start = max(int(each.original or 1) for each in bindings)
    knob = Knob(EVALUATION_BATCH, bindings, min(start, seen.evaluation_batch or start))
    return _with(plan, with_limits(knob, ladder.knobs.get(EVALUATION_BATCH, ())))


def _workers(plan: Plan, ladder: Ladder, job: Job, seen: Seen) -> Plan:
    places = loaders.arguments(seen, seen.loaders, "num_workers")
    if not places or LOADER_WORKERS in plan.knobs:
        return plan
    knob = Knob(LOADER_WORKERS, loaders.bindings(places), max(place.old for place in places))
    return _with(plan, with_limits(knob, ladder.knobs.get(LOADER_WORKERS, ())))


def _with(plan: Plan, knob: Knob) -> Plan:
    return plan._replace(knobs={**plan.knobs, knob.name: knob})
