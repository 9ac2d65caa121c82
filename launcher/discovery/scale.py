"""Finds the size of the input, and knobs that a ladder names itself."""

import re

from launcher.discovery.choice import Candidate, NotFound, agreed, candidates, tiers
from launcher.discovery.names import squeezed, without_role
from launcher.discovery.setting import Distance, Interest, Origin, Setting
from launcher.discovery.survey import Survey
from launcher.model.job import Binding, Knob
from launcher.model.ladder import INPUT_SCALE
from launcher.settings.amounts import numbers_in
from launcher.units import parse_number

_FACTOR = re.compile(r"(input|img|image|global)scal(e|ing)")
_SIZE = re.compile(
    r"(img|image|im|crop|load|fine)(size|sz|height|width|[hw]|res|resolution)|image(min|max)dim|resolution"
    r"|(input|target)(height|width)|(max)?seq(uence)?len(gth)?"
)
# These are sizes of images only where something else says so.
_VAGUE_SIZE = re.compile(r"(input|target|min|max)?size|height|width|[hw]|(min|max)dimension")
_IMAGE_SECTION = re.compile(r"resizer|preprocess|^input$|^image$")
_IMAGE_HELP = re.compile(r"image|img|crop|pixel|resolution", re.IGNORECASE)
_SHRINK_HELP = re.compile(r"down-?(scal|sampl)\w* (factor|ratio)|resiz", re.IGNORECASE)
_RESIZER = re.compile(r"\w*([Rr]esize|[Cc]rop)\w*|image_dataset_from_directory|flow_from_\w+")
_SMALLEST_SIZE = 16
_MOST_SIZES = 4
# Most networks halve their input five times.
_STRIDE = 32


def find_scale(survey: Survey) -> Knob:
    """Every size of the likeliest origin moves together. Raises NotFound."""
    interest = Interest(_may_be_size, lambda name: bool(_RESIZER.fullmatch(name)))
    pool = candidates([each for each in survey.settings if _may_be_size(each.name)], survey.uses(interest))
    pool = list(filter(_is_near, pool))
    factors, sizes = [each for each in pool if _is_factor(each.setting)], list(filter(_is_size, pool))
    if not factors and not sizes:
        raise NotFound
    tier = tiers([*factors, *sizes])[0]
    chosen = [each for each in tier if each in factors] or _with_partners(tier, sizes)
    if tier[0].setting.origin is Origin.SOURCE:
        chosen = _in_source(chosen, pool)
    if blocked := [each.setting for each in chosen if each.setting.obstacle]:
        raise NotFound(f"{blocked[0].place} {blocked[0].obstacle}")
    return Knob(INPUT_SCALE, tuple(dict.fromkeys(_binding(each.setting) for each in chosen)), 1.0)


def find_named(name: str, survey: Survey) -> Knob:
    """A ladder's own knob is looked for under exactly its name. Raises NotFound."""

    def is_name(other: str) -> bool:
        return squeezed(other) == squeezed(name)

    pool = candidates(
        [each for each in survey.settings if is_name(each.name)], survey.uses(Interest(is_name))
    )
    pool = [each for each in pool if not each.setting.obstacle]
    if not pool:
        raise NotFound
    chosen = [each.setting for each in agreed(tiers(pool)[0])]
    number = parse_number(chosen[0].text or "")
    bindings = tuple(Binding(each.place, each.text) for each in chosen)
    return Knob(name, bindings, chosen[0].text if number is None else number)


def _is_near(candidate: Candidate) -> bool:
    """Every model in a folder of models has a default size, and most are never built."""
    setting = candidate.setting
    central = candidate.direct or len(setting.path) > 1 or setting.name.isupper()
    return setting.distance is Distance.SCRIPT or (setting.distance is Distance.NEAR and central)


def _core(name: str) -> str:
    return "".join(without_role(name))


def _may_be_size(name: str) -> bool:
    return _core(name) == "scale" or any(
        each.fullmatch(_core(name)) for each in (_FACTOR, _SIZE, _VAGUE_SIZE)
    )


def _in_image_section(setting: Setting) -> bool:
    return any(_IMAGE_SECTION.search(part.lower()) for part in setting.path[:-1])


def _is_factor(setting: Setting) -> bool:
    """`--scale` is as often an augmentation."""
    if not 0 < (parse_number(setting.text or "") or 0) <= 1 or "aug" in " ".join(setting.path).lower():
        return False
    described = _in_image_section(setting) or (
        _SHRINK_HELP.search(setting.help) and "random" not in setting.help.lower()
    )
    return bool(_FACTOR.fullmatch(_core(setting.name)) or (_core(setting.name) == "scale" and described))


def _is_size(candidate: Candidate) -> bool:
    setting = candidate.setting
    if (
        not re.fullmatch(r"[\d\s,()\[\]x]+", setting.text or "")
        or max(numbers_in(setting.text or ""), default=0) < _SMALLEST_SIZE
    ):
        return False
    if _SIZE.fullmatch(_core(setting.name)):
        return True
    # A lone `input_size` is as often the width of a layer.
    shaped = _core(setting.name) in ("inputsize", "targetsize") and len(numbers_in(setting.text or "")) > 1
    described = shaped or _in_image_section(setting) or _IMAGE_HELP.search(setting.help)
    return candidate.direct or bool(_VAGUE_SIZE.fullmatch(_core(setting.name)) and described)


def _with_partners(tier: list[Candidate], sizes: list[Candidate]) -> list[Candidate]:
    """A width that is left at its default must follow a height that was typed."""
    names = {squeezed(each.setting.name) for each in tier}
    nearby = (Origin.NAMED_CONFIG, Origin.OPTION)
    partners = [
        each for each in sizes if each.setting.origin in nearby and squeezed(each.setting.name) not in names
    ]
    return tier + partners


def _in_source(chosen: list[Candidate], pool: list[Candidate]) -> list[Candidate]:
    """A size is often repeated under its name, and every copy must move. Raises NotFound."""
    values = {(each.setting.name, each.setting.text) for each in chosen}
    if len({each.setting.text for each in chosen}) > _MOST_SIZES:
        raise NotFound("its candidates disagree", (each.setting for each in chosen))
    return [each for each in pool if (each.setting.name, each.setting.text) in values]


def _binding(setting: Setting) -> Binding:
    sides = [number for number in numbers_in(setting.text or "") if number >= _SMALLEST_SIZE]
    strided = sides and all(side % _STRIDE == 0 and side >= 4 * _STRIDE for side in sides)
    return Binding(setting.place, setting.text, multiple_of=_STRIDE if strided else None)
