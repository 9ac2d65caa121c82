"""Joins a ladder and a job into a plan."""

from collections.abc import Callable, Sequence

from launcher.command.program import Program, locate
from launcher.discovery.advice import choices, not_found
from launcher.discovery.batch import find_batch
from launcher.discovery.choice import NotFound
from launcher.discovery.knobs import declared_knob, discovered_knob, with_limits
from launcher.discovery.pinned import with_cards
from launcher.discovery.survey import Survey
from launcher.model.job import Job, Knob, Plan
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, LOADER_WORKERS, Ladder
from launcher.remedies.table import remedy
from launcher.settings.constants import PassedValue, SourceValue


def make_plan(ladder: Ladder, job: Job) -> Plan:
    """Raises UserError for a declared binding that matches nothing, and never for the job's own files."""
    names = [name for name in ladder.changed_knobs if remedy(name).bound]
    try:
        program = locate(job)
    except (OSError, ValueError):
        program = Program(job.folder, job.argv[1:], job.argv[0])
    survey = _survey(job, program)
    knobs, missing = settle(names, ladder, survey)
    places = [binding.place for knob in knobs.values() for binding in knob.bindings]
    files = [path for place in places if (path := getattr(place, "path", None))]
    sources = tuple(dict.fromkeys([*survey.sources, *files]))
    warnings = tuple(dict.fromkeys(survey.warnings))
    return with_cards(Plan(knobs, missing, warnings, sources=sources), job, program, survey)


def settle(
    names: Sequence[str], ladder: Ladder, survey: Survey, batch_finder: Callable[[Survey], Knob] = find_batch
) -> tuple[dict[str, Knob], dict[str, str]]:
    """The knobs that are found, and what to say of the others. Raises UserError."""
    wanted = [*names, *[ACCUMULATION] * (BATCH_SIZE in names)]
    knobs: dict[str, Knob] = {}
    missing = {}
    for name in dict.fromkeys([*wanted, *ladder.knobs]):
        try:
            # Even one that no rung changes is checked.
            knob = declared_knob(name, ladder, survey)
            if name in wanted and (knob or name != LOADER_WORKERS):
                knob = knob or discovered_knob(name, survey, batch_finder, knobs.get(BATCH_SIZE))
                _check_reach(knob, survey)
                knobs[name] = with_limits(knob, ladder.knobs.get(name, ()))
        except NotFound as error:
            if name in names:
                lines = choices(name, error.settings, survey.job.folder)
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


def _check_reach(knob: Knob, survey: Survey) -> None:
    """A change that cannot arrive would only repeat the attempt. Raises NotFound."""
    places = [binding.place for binding in knob.bindings[:1]]
    if (
        survey.program.bars_hooks
        and not survey.seen
        and places
        and isinstance(places[0], SourceValue | PassedValue)
    ):
        raise NotFound(f"{places[0]} is out of reach, because {survey.program.bars_hooks}")


def _can_accumulate(knobs: dict[str, Knob]) -> bool:
    starts = [knobs[name].start if name in knobs else None for name in (BATCH_SIZE, ACCUMULATION)]
    return all(isinstance(start, int) and start > 0 for start in starts)
