"""How many cards a job asks for, and which it picks by itself."""

import re
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from launcher.discovery.names import squeezed
from launcher.discovery.option import option_for
from launcher.discovery.setting import Distance, Interest, Origin, Setting
from launcher.discovery.source.cards import CardValue, Guard
from launcher.discovery.survey import Survey
from launcher.model.job import NamedGpus

_COUNT = re.compile(r"(num|n)gpus?|gpu(count|num)|gpuspernode|numdevices|numclones|nprocpernode")
_RANKS = re.compile(r"worldsize")  # where -1 means that the job is not distributed
_PARALLELISM = re.compile(r"(tensor|pipeline)(model)?parallel(ism)?(size|degree)?|tp(size)?")
_NUMBERS = re.compile(
    r"(gpu|device|cuda|cudadevice|trainerdevice)(id|ids|idx|index|indices|list|no)?|(cuda)?visibledevices"
)
_COUNT_OR_NUMBERS = re.compile(r"gpus|(trainer)?devices")
_SAYS_NUMBERS = re.compile(r"\bids?\b|ind(ex|ices)|which|0, ?1", re.IGNORECASE)
_SAYS_COUNT = re.compile(r"number of|how many", re.IGNORECASE)
_CARD = re.compile(r"(?<!\w)(?:cuda|gpu):([0-9]{1,3})")
_LIST = re.compile(r"[\d\s,()\[\]'\"]+")
_STRATEGY = re.compile(r"(ddp|dp\b|fsdp|deepspeed).*")
_ALL = ("-1", "all", "auto", "gpu")
_MOST_CARDS = 64


class _Ask(NamedTuple):
    where: str
    gpus: int | None = 1  # None for all
    numbers: frozenset[int] = frozenset()


class Wanted(NamedTuple):
    gpus: int | None  # None for all that are allowed
    reason: str = ""  # if it is not one
    named: NamedGpus | None = None
    guessed: bool = False


def cards_wanted(survey: Survey) -> Wanted:
    reached = [each for each in survey.traits.card_values if not any(_bars(g, survey) for g in each.guards)]
    values = [_resolved(value, survey.settings) for value in reached]
    if visible := _visible([value for value in values if value.kind == "visible"]):
        return pinned(visible)
    if survey.launched_on:
        return Wanted(*survey.launched_on)
    sign = next((value.where for value in values if value.kind == "several"), "")
    asks = [*_asks(_settings(survey), survey), *(_ask_in_source(v) for v in values if v.kind == "count")]
    in_source = [
        _Ask(f"{v.where} names card {v.text}", 1, _numbers(v.text)) for v in values if v.kind == "numbers"
    ]
    named = any(any(ask.numbers) for ask in asks)
    if named or not sign:
        # A setting may well replace the `cuda:0` that the source falls back on.
        asks += [ask for ask in in_source if any(ask.numbers) or not named]
    numbers = sorted({number for ask in asks for number in ask.numbers})
    counted = next((ask for ask in asks if ask.gpus != 1), None)
    if any(numbers) and (counted is None or (counted.gpus or _MOST_CARDS) <= len(numbers)):
        where = next(ask.where for ask in asks if any(ask.numbers))
        return Wanted(None, where, NamedGpus(",".join(map(str, numbers)), False, where))
    if counted:
        return Wanted(None if any(numbers) else counted.gpus, counted.where)
    return Wanted(None, sign, guessed=True) if sign else Wanted(1)


def pinned(named: NamedGpus) -> Wanted:
    count = len(named.ids.split(","))
    return Wanted(count, named.where * (count > 1), named)


def _bars(guard: Guard, survey: Survey) -> bool:
    """Whether this run is known not to take the branch."""
    for setting in _first([each for each in survey.settings if squeezed(each.name) == squeezed(guard.name)]):
        text = (setting.text or "?").lower()
        return text == "false" or (text.isdecimal() and int(text[:4]) <= guard.above)
    flags = [word.partition("=")[0] for word in survey.program.args]
    typed = [option_for(flag, survey.options) for flag in flags if flag.startswith("-")]
    # A flag that is not understood may be the switch, as `-mv` may be.
    sure = guard.switch and all(typed) and not any(flag.startswith(("$", "@")) for flag in flags)
    return sure and all(option.name != guard.name for option in typed if option)


def is_given_several_cards(survey: Survey) -> bool:
    """As by `device=0,1`. A program that starts its own ranks divides its batch among them."""
    return not survey.launched_on and any(
        len(ask.numbers) > 1 for ask in _asks(_first(survey.settings), survey)
    )


def _settings(survey: Survey) -> list[Setting]:
    read = [use.setting for use in survey.uses(Interest(_is_about_cards))]
    # An imported module's own constant is as likely to describe its author's cluster.
    in_source = [each for each in read if each.distance is Distance.SCRIPT or len(each.path) > 1]
    return _first([*survey.settings, *in_source])


def _first(settings: Sequence[Setting]) -> list[Setting]:
    """For each name, the one that wins in the job."""
    first: dict[str, Setting] = {}
    for setting in sorted(settings, key=lambda each: (each.origin, each.distance)):
        # Whoever starts the job sets the variable, and safe-train keeps to it anyway.
        if setting.name != "CUDA_VISIBLE_DEVICES" and setting.distance is not Distance.FAR:
            first.setdefault(squeezed(setting.name), setting)
    return list(first.values())


def _is_about_cards(name: str) -> bool:
    return any(each.fullmatch(squeezed(name)) for each in (_COUNT, _NUMBERS, _COUNT_OR_NUMBERS))


def _resolved(value: CardValue, settings: Sequence[Setting]) -> CardValue:
    for setting in _first([each for each in settings if squeezed(each.name) == squeezed(value.name or "?")]):
        where = f"{setting.place} is {setting.text}, and {value.where}"
        return value._replace(text=setting.text or "None", where=where)
    return value


def _visible(values: Sequence[CardValue]) -> NamedGpus | None:
    """The cards that the source writes into CUDA_VISIBLE_DEVICES, if that can be told."""
    texts = ["None" if each.text is None else each.text for each in values]
    lists = {",".join(re.findall(r"[^\s,()\[\]'\"]+", text)) for text in texts}
    if len(lists) != 1 or not re.fullmatch(r"-1|[0-9,]*|(GPU|MIG)-.*", ids := lists.pop()):
        return None
    # An empty setting is more often a sign to leave the variable alone.
    if values[0].name and ids in ("", "-1"):
        return None
    return NamedGpus(ids, True, f"{values[0].where} sets CUDA_VISIBLE_DEVICES={ids}")


def _numbers(text: str | None) -> frozenset[int]:
    return frozenset(map(int, re.findall(r"[0-9]{1,3}", text or "")))


def _ask_in_source(value: CardValue) -> _Ask:
    text = value.text or "all"
    if text.isdecimal():
        return _Ask(f"{value.where} asks for {text} cards", int(text[:4]) or 1)
    if _LIST.fullmatch(text):
        return _Ask(f"{value.where} names cards {text}", 1, _numbers(text))
    return _Ask(f"{value.where} may take every card", None if text in _ALL else 1)


def _asks(settings: Sequence[Setting], survey: Survey) -> Iterator[_Ask]:
    names = [squeezed(setting.name) for setting in settings]
    degrees = [each for each in settings if _PARALLELISM.fullmatch(squeezed(each.name)) and each.count]
    for name, setting in zip(names, settings, strict=True):
        text, where = (setting.text or "").lower(), f"{setting.place} is {setting.text}"
        either = _COUNT_OR_NUMBERS.fullmatch(name)
        if cards := _CARD.findall(text):
            yield _Ask(where, 1, _numbers(" ".join(cards)))
        elif (_COUNT.fullmatch(name) or either) and text in _ALL:
            yield _Ask(where, None)
        elif _COUNT.fullmatch(name) or _RANKS.fullmatch(name):
            yield _Ask(where, setting.count or 1)
        elif setting in degrees:
            yield _Ask(where, prod(each.count or 1 for each in degrees))
        elif either and setting.count and not _SAYS_NUMBERS.search(setting.help):
            yield _count_or_number(setting, where, survey)
        elif (either or _NUMBERS.fullmatch(name)) and _LIST.fullmatch(text):
            # `--cuda 1` and `--gpu 1` may be switches, but a job that names cards has none hidden.
            yield _Ask(where, 1, _numbers(text))
        elif name.endswith("strategy") and _STRATEGY.fullmatch(text) and setting.origin < Origin.OPTION:
            counted = any(_COUNT_OR_NUMBERS.fullmatch(squeezed(s.name)) and s.count for s in settings)
            yield _Ask(where, 1 if counted else None)


def _count_or_number(setting: Setting, where: str, survey: Survey) -> _Ask:
    count = setting.count or 1
    lightning = "trainer" in "".join(setting.path).lower() or survey.mentions("lightning")
    counts = any(value.kind == "count" for value in survey.traits.card_values)
    if count == 1 or lightning or counts or _SAYS_COUNT.search(setting.help):
        return _Ask(where, count)
    # `--gpus 2` may mean card 2. With no card hidden, both readings work.
    return _Ask(where, 1, frozenset(range(min(count, _MOST_CARDS))))
