"""Makes the plan of a job that there is something to read of."""

from collections.abc import Callable, Sequence

from launcher.command.program import Program
from launcher.discovery.advice import choices
from launcher.discovery.batch import find_batch
from launcher.discovery.choice import NotFound
from launcher.discovery.knobs import declared_knob, discovered_knob, with_limits
from launcher.discovery.missing import not_found
from launcher.discovery.pinned import with_cards
from launcher.discovery.survey import Survey
from launcher.model.job import Job, Knob, Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, LOADER_WORKERS, Ladder
from launcher.settings.constants import PassedValue, SourceValue


def discover(names: Sequence[str], ladder: Ladder, job: Job, program: Program) -> Plan:
    """`names` are the knobs that the rungs change."""
    survey = _survey(job, program)
    knobs, missing = settle(names, ladder, job, program, survey)
    places = [binding.place for knob in knobs.values() for binding in knob.bindings]
    files = [path for place in places if (path := getattr(place, "path", None))]
    sources = tuple(dict.fromkeys([*survey.sources, *files]))
    warnings = tuple(dict.fromkeys(survey.warnings))
    plan = Plan(knobs, missing, warnings, sources=sources)
    return with_cards(plan, job, program, survey)


def settle(
    names: Sequence[str],
    ladder: Ladder,
    job: Job,
    program: Program,
    survey: Survey,
    batch_finder: Callable[[Survey], Knob] = find_batch,
) -> tuple[dict[str, Knob], dict[str, str]]:
    """The knobs that are found, and what to say of the others. Raises UserError."""
    wanted = [*names, *[ACCUMULATION] * (BATCH_SIZE in names)]
    knobs: dict[str, Knob] = {}
    missing = {}
    for name in dict.fromkeys([*wanted, *ladder.knobs]):
        try:
            # Even one that no rung changes is checked.
            knob = declared_knob(name, ladder, job, program, survey)
            if name in wanted and (knob or name != LOADER_WORKERS):
                knob = knob or _discovered(name, survey, batch_finder, knobs.get(BATCH_SIZE))
                _check_reach(knob, survey)
                knobs[name] = with_limits(knob, ladder.knobs.get(name, ()))
        except NotFound as error:
            if name in names:
                lines = choices(name, error.settings, job.folder)
                missing[name] = not_found(name, str(error), lines, has_run=survey.seen is not None)
    if ACCUMULATION in knobs and not _can_accumulate(knobs):
        del knobs[ACCUMULATION]
    return knobs, missing


def _survey(job: Job, program: Program) -> Survey:
    try:
        return Survey(job, program)
    except Exception as error:
        # No fault of ours may keep a healthy job from starting.
        survey = Survey(job, program._replace(script=None, shell=None), files=False)
        survey.warnings.append(f"The job's files could not be searched for knobs: {error!r}")
        return survey


def _discovered(
    name: str, survey: Survey, batch_finder: Callable[[Survey], Knob], batch: Knob | None
) -> Knob:
    try:
        return discovered_knob(name, survey, batch_finder, batch)
    except NotFound:
        raise
    except Exception as error:
        raise NotFound(f"the search failed with {error!r}") from None


def _check_reach(knob: Knob, survey: Survey) -> None:
    """A change that cannot arrive would only repeat the attempt. Raises NotFound."""
    places = [binding.place for binding in knob.bindings[:1]]
    if (
        survey.program.sealed
        and not survey.seen
        and places
        and isinstance(places[0], SourceValue | PassedValue)
    ):
        raise NotFound(f"{places[0]} is out of reach, because {survey.program.sealed}")


def _can_accumulate(knobs: dict[str, Knob]) -> bool:
    starts = [knobs[name].start if name in knobs else None for name in (BATCH_SIZE, ACCUMULATION)]
    return all(isinstance(start, int) and start > 0 for start in starts)
