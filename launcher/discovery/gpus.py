"""Whether a job must keep more than one card."""

import re

from launcher.discovery.names import squeezed
from launcher.discovery.setting import Distance, Interest, Origin, Setting
from launcher.discovery.survey import Survey

_COUNT = re.compile(r"(num|n)gpus?|gpu(count|num)|gpuspernode|numdevices|numclones")
_NUMBERS = re.compile(r"(gpu|device|cuda|cudadevice)(id|ids|idx|index|list|no)?|(cuda)?visibledevices")
_COUNT_OR_NUMBERS = re.compile(r"gpus|devices")
_SAYS_NUMBERS = re.compile(r"\bids?\b|ind(ex|ices)|which|0, ?1", re.IGNORECASE)


def gpus_wanted(survey: Survey) -> tuple[int | None, str]:
    """The count, which is None for all that are allowed, and the reason if it is not one."""
    if survey.launched_on:
        return survey.launched_on
    decided = set()
    read = [use.setting for use in survey.uses(Interest(_is_about_cards))]
    # An imported module's own constant is as likely to describe its author's cluster.
    in_source = [each for each in read if each.distance is Distance.SCRIPT or len(each.path) > 1]
    for setting in sorted([*survey.settings, *in_source], key=lambda each: (each.origin, each.distance)):
        # Whoever starts the job sets the variable, and safe-train keeps to it anyway.
        ours = setting.origin is Origin.VARIABLE and setting.name == "CUDA_VISIBLE_DEVICES"
        if not ours and setting.distance is not Distance.FAR and setting.name not in decided:
            decided.add(setting.name)
            if (count := _count(setting)) != 1:
                return count, f"{setting.place} is {setting.text}"
    return (None, survey.traits.several_gpus) if survey.traits.several_gpus else (1, "")


def _is_about_cards(name: str) -> bool:
    return any(each.fullmatch(squeezed(name)) for each in (_COUNT, _NUMBERS, _COUNT_OR_NUMBERS))


def _count(setting: Setting) -> int | None:
    name, text = squeezed(setting.name), (setting.text or "").lower()
    if re.search(r"(?<![\w])(cuda|gpu):[1-9]", text):
        return None
    if _COUNT.fullmatch(name):
        return None if text == "-1" else setting.count or 1
    either = _COUNT_OR_NUMBERS.fullmatch(name)
    if either and text in ("-1", "all", "auto"):
        return None
    if either and text == "1" and not _SAYS_NUMBERS.search(setting.help):
        return 1
    is_list = re.fullmatch(r"[\d\s,()\[\]'\"]+", text) and re.search(r"[1-9]", text)
    # `--cuda 1` and `--gpu 1` may be switches, but keeping the cards breaks nothing.
    return None if is_list and (either or _NUMBERS.fullmatch(name)) else 1
