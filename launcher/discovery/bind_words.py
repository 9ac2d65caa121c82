"""Binds a ladder's `flag:`, `arg:` and `env:` declarations, with what the survey knows of them."""

from dataclasses import replace

from launcher.discovery.names import squeezed
from launcher.discovery.option import option_for
from launcher.discovery.setting import Origin
from launcher.discovery.survey import Survey
from launcher.errors import UserError, did_you_mean
from launcher.model.job import Binding, Place
from launcher.model.ladder import Declaration
from launcher.settings.constants import ParsedValue, PassedValue
from launcher.settings.places import Arg, Flag, Variable

Found = tuple[Place, str | None]


def bind_words(declaration: Declaration, survey: Survey, single: bool) -> list[Binding]:
    """`single` is for a knob that is one number. Raises UserError."""
    target, job, program = declaration.target, survey.job, survey.outer
    if declaration.channel == "flag":
        found = _flag(declaration, survey, single)
    elif declaration.channel == "arg":
        place = Arg(target, program.word)
        passed = [(s.place, s.text) for s in survey.settings if getattr(s.place, "flag", "") == target]
        found = _known(place, place.read(job.argv), survey) or next(iter(passed), None)
    else:
        found = _known(Variable(target), program.assigned.get(target, job.env.get(target)), survey)
    if found is None:
        if declaration.optional:
            return []
        places: dict[str, Place] = {"flag": Flag(target, program.word), "arg": Arg(target, program.word)}
        found = places.get(declaration.channel or "", Variable(target)), None
    return [Binding(found[0], found[1] or declaration.start, declaration.min, declaration.multiple_of)]


def _known(place: Arg | Variable, text: str | None, survey: Survey) -> Found | None:
    if text is not None:
        return place, text
    return next(((each.place, each.text) for each in survey.settings if each.place == place), None)


def _flag(declaration: Declaration, survey: Survey, single: bool) -> Found | None:
    flag, job, program = declaration.target, survey.job, survey.outer
    option = option_for(flag, survey.options)
    name = squeezed(option.name if option else flag)
    own = [each for each in survey.settings if option or isinstance(each.place, ParsedValue | PassedValue)]
    own = [each for each in own if squeezed(".".join(each.path)) == name]
    # Under any of its spellings, and through a shell script.
    for setting in own:
        if setting.origin is Origin.TYPED and not setting.obstacle:
            return setting.place, setting.text
    # A launcher's flag, such as accelerate's --mixed_precision, comes before the script.
    for script in (program.word, ""):
        typed = Flag(flag, script, width=1 if single else None)
        if (text := typed.read(job.argv)) is not None and not (option and script != program.word):
            return typed, text
    for setting in own:
        if setting.origin is Origin.OPTION:
            place = setting.place
            return replace(place, flag=flag) if isinstance(place, Flag) else place, setting.text
    if option:
        return option.added(program.word, flag), option.default
    if survey.knows_every_flag and not declaration.optional and not survey.mentions(flag.lstrip("-")):
        known = {each.flags[0] for each in survey.options}
        raise UserError(
            f"{declaration.where}: neither the command nor its script has {flag}. {did_you_mean(flag, known)}"
        )
    return None
