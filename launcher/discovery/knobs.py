"""Settles each knob: from its declarations if they bind anything, else by discovery."""

from collections.abc import Callable, Sequence

from launcher.discovery.batch import find_accumulation, is_whole_batch
from launcher.discovery.bind_file import bind_file
from launcher.discovery.bind_python import bind_python
from launcher.discovery.bind_words import bind_words
from launcher.discovery.choice import NotFound
from launcher.discovery.scale import find_named, find_scale
from launcher.discovery.survey import Survey
from launcher.errors import UserError
from launcher.model.job import Binding, Knob
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE, INPUT_SCALE, Declaration, Ladder
from launcher.settings.amounts import numbers_in
from launcher.settings.places import Arg, Flag, Variable
from launcher.units import parse_number


def declared_knob(name: str, ladder: Ladder, survey: Survey) -> Knob | None:
    """None if the declarations bind nothing. Raises UserError, or NotFound if they are out of reach."""
    declarations = [each for each in ladder.knobs.get(name, ()) if each.channel]
    single = name in (BATCH_SIZE, ACCUMULATION)
    pairs = [(each, binding) for each in declarations for binding in _bind(each, survey, single)]
    if not pairs:
        return None
    bindings = tuple(dict.fromkeys(binding for _, binding in pairs))
    place = bindings[0].place
    if isinstance(place, Flag | Arg) and survey.swallows_arguments and place.read(survey.job.argv) is None:
        raise NotFound(f"{survey.swallows_arguments} does not pass {place} on")
    given = next((each.start for each in ladder.knobs[name] if each.start and not each.channel), None)
    original = given or bindings[0].original
    number = parse_number(original or "")
    if name == BATCH_SIZE and not (isinstance(number, int) and number > 0):
        # -1 or a fraction asks the script to choose.
        original = given or pairs[0][0].start
        number = parse_number(original or "")
    for declaration, binding in pairs if name == INPUT_SCALE else pairs[:1]:
        if _needs_number(name, ladder) and (
            not numbers_in(binding.original or "") if name == INPUT_SCALE else number is None
        ):
            raise UserError(
                f"{declaration.where}: the command gives no number for {binding.place}, and the ladder "
                f"changes `{name}` relative to it. Put it on the command line, "
                "or add `start:` to the binding."
            )
    if name == INPUT_SCALE:
        return Knob(name, bindings, 1.0)
    last_word = str(bindings[0].place).split()[-1].rpartition(".")[2]
    spans = name == BATCH_SIZE and is_whole_batch(last_word, survey)
    return Knob(name, bindings, original if number is None else number, spans_gpus=spans)


def discovered_knob(
    name: str, survey: Survey, find_batch: Callable[[Survey], Knob], batch: Knob | None
) -> Knob:
    """`batch` is the batch's knob, once that is settled. Raises NotFound."""
    variable = f"SAFE_TRAIN_{name.upper()}"
    default = next((each.text for each in survey.settings if each.name == variable and each.text), None)
    try:
        if name == BATCH_SIZE:
            return find_batch(survey)
        if not survey.mentions(variable):
            if name == ACCUMULATION:
                return find_accumulation(survey, batch)
            return find_scale(survey) if name == INPUT_SCALE else find_named(name, survey)
    except NotFound:
        if not survey.mentions(variable):
            raise
    except Exception as error:  # no fault of ours may keep a healthy job from starting
        raise NotFound(f"the search failed with {error!r}") from None
    if name == INPUT_SCALE:
        return Knob(name, (Binding(Variable(variable), None),), 1.0)
    number = parse_number(default or "")
    return Knob(name, (Binding(Variable(variable), default),), default if number is None else number)


def with_limits(knob: Knob, declarations: Sequence[Declaration]) -> Knob:
    """Each size of the input has limits of its own, and takes these only from a bare declaration."""
    if knob.name == INPUT_SCALE:
        for each in declarations:
            if not each.channel:
                limited = (
                    b._replace(min=each.min or b.min, multiple_of=each.multiple_of or b.multiple_of)
                    for b in knob.bindings
                )
                knob = knob._replace(bindings=tuple(limited))
        return knob
    given = next((each.start for each in declarations if each.start and not each.channel), None)
    number = parse_number(given or "")
    return knob._replace(
        start=knob.start if given is None else given if number is None else number,
        min=max((each.min for each in declarations if each.min is not None), default=None),
        multiple_of=max((each.multiple_of for each in declarations if each.multiple_of), default=None),
    )


def _needs_number(name: str, ladder: Ladder) -> bool:
    changes = [rung.changes[name] for rung in ladder.rungs if name in rung.changes]
    return name == ACCUMULATION or any(name == INPUT_SCALE or change.how != "set" for change in changes)


def _bind(declaration: Declaration, survey: Survey, single: bool) -> list[Binding]:
    if declaration.channel == "file":
        return bind_file(declaration, survey.job)
    if declaration.channel == "python":
        return bind_python(declaration, survey.job, survey.program)
    return bind_words(declaration, survey, single)
