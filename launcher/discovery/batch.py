"""Finds the batch size and the script's own accumulation."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from launcher.discovery.choice import Candidate, NotFound, agreed, candidates, tiers
from launcher.discovery.names import (
    Role,
    Share,
    batch_share,
    hints_at_batch,
    is_accumulation,
    is_batch,
    role_of,
    squeezed,
    words,
)
from launcher.discovery.setting import Distance, Interest, Origin, Setting
from launcher.discovery.survey import Survey
from launcher.model.job import Binding, Knob
from launcher.model.ladder import ACCUMULATION, BATCH_SIZE
from launcher.settings.constants import ParsedValue, PassedValue, SourceValue
from launcher.settings.places import Arg, Flag
from launcher.units import parse_number

_TAKER = re.compile(
    r"fit|evaluate|predict|\w*batch|\w*(DataLoader|Loader|TrainingArguments|Sampler|dataset_from_\w+)"
    r"|flow(_from_\w+)?|SFTConfig"
)
_BATCH = r"(train(ing)? )?(mini-? ?)?batch"
_SAYS_BATCH = re.compile(
    rf"(the |input |total |global |per[- ](gpu|device) )*({_BATCH}[ _-]?size"
    rf"|size of (the |a |each )?{_BATCH}(es)?"
    rf"|(number of |how many )?(examples|samples|images|rows|sequences) (per|in (a|each|one)) {_BATCH})\b"
    # "Batch size for the tokenizer" is another one.
    r"(?! *(multi|scal|factor|(of|for|per) (?!(the |each )?(train|model|gpu|device|card|(data ?)?loader))))",
    re.IGNORECASE,
)
_SAYS_TOTAL = re.compile(r"(total|global) (mini-?)?batch|all gpus", re.IGNORECASE)
_MOST_FALLBACKS = 2


def find_batch(survey: Survey, sizes: Collection[int] = ()) -> Knob:
    """With `sizes`, only a setting that accounts for one of those batches is taken. Raises NotFound."""
    if darknet := _darknet(survey):
        return Knob(BATCH_SIZE, (), (darknet[0].count or 1) // (darknet[1].count or 1))
    pool = _batches(survey, sizes)
    main = [each for each in pool if each.role is not Role.EVALUATION]
    if not main and survey.only_evaluates:
        main = pool
    main = _accounting_for(sizes, main, survey)
    if not main:
        near = [
            each
            for each in survey.settings
            if each.count and hints_at_batch(each.name) and "size" in words(each.name)
        ]
        raise NotFound("", near)
    first, *others = _in_order(main)
    chosen = _choose(first)
    if share := _share_of_a_pass(chosen[0], survey, sizes):
        return Knob(BATCH_SIZE, (), share, spans_gpus=_spans_gpus(chosen[0], survey))
    evaluations = [each for each in pool if each.role is Role.EVALUATION and each not in main]
    bindings = chosen + [each for each in evaluations if _goes_along(each, chosen[0])]
    return Knob(
        BATCH_SIZE,
        _bindings(bindings),
        chosen[0].setting.count,
        fallbacks=_fallbacks(others, chosen[0]),
        spans_gpus=_spans_gpus(chosen[0], survey),
    )


def find_evaluation_batch(survey: Survey, sizes: Collection[int]) -> tuple[Binding, ...]:
    """Settings that no training shares. Raises NotFound."""
    pool = [each for each in _batches(survey, sizes) if each.setting.count and not each.setting.obstacle]
    pool = [each for each in pool if each.setting.distance is not Distance.FAR]
    pool = [each for each in pool if each.role is Role.EVALUATION or _is_private(each.setting, survey)]
    pool = [each for each in pool if each.setting.count in sizes or not sizes]
    if not pool:
        raise NotFound
    return _bindings(tiers(pool)[0])


def _is_private(setting: Setting, survey: Survey) -> bool:
    """Whether only a program like eval.py has it. A module or a config may be the training's too."""
    place = setting.place
    own = place.path == survey.program.script if isinstance(place, SourceValue) else False
    return survey.only_evaluates and (own or isinstance(place, ParsedValue | PassedValue | Flag | Arg))


def _batches(survey: Survey, sizes: Collection[int]) -> list[Candidate]:
    named = [
        each
        for each in survey.settings
        if is_batch(each.name) or _is_described(each, survey) or (each.count in sizes and _may_be_batch(each))
    ]
    pool = candidates(named, survey.uses(Interest(is_batch, lambda name: bool(_TAKER.fullmatch(name)))))
    # The 32 of `config.get("batch_size", 32)` is of no use if the config has a value of its own.
    return [
        each for each in pool if _is_plausible(each) and not (each.setting.sometimes and survey.misses_config)
    ]


def _may_be_batch(setting: Setting) -> bool:
    """Equal values alone prove nothing: the epochs may be as many as the examples in a batch."""
    parts = words(setting.name)
    sized = hints_at_batch(setting.name) and "size" in parts and "per" not in parts
    return sized or bool(_SAYS_BATCH.match(setting.help))


def _accounting_for(sizes: Collection[int], pool: list[Candidate], survey: Survey) -> list[Candidate]:
    """A script may share its batch among its cards, or give each card that many."""
    if not sizes:
        return pool
    cards = survey.seen.cards if survey.seen else 1
    wholes = {whole for size in sizes for whole in (size, size * cards, size / cards)}

    related = [
        each
        for each in pool
        if (count := each.setting.count) and any(0 in (count % s, s % count) for s in sizes)
    ]
    exact = [
        each for each in related if each.setting.count in wholes or any(use.divided for use in each.uses)
    ]
    # A typed batch may also reach the loader doubled or halved.
    return exact or [each for each in related if each.direct and each.setting.origin is Origin.TYPED]


def _share_of_a_pass(batch: Candidate, survey: Survey, sizes: Collection[int]) -> int | None:
    """Where the script divides its batch by its accumulation, only the accumulation need rise."""
    if any(use.divided and not use.aside for use in batch.uses):
        with suppress(NotFound):
            whole, passes = batch.setting.count or 1, _accumulation(survey).start
            if isinstance(passes, int) and whole % passes == 0 and (passes == 1 or whole not in sizes):
                return whole // passes
    return None


def find_accumulation(survey: Survey, batch: Knob | None) -> Knob:
    """Raises NotFound."""
    if darknet := _darknet(survey):
        return Knob(ACCUMULATION, (Binding(darknet[1].place, darknet[1].text),), darknet[1].count)
    if survey.traits.derives_accumulation and (batch is None or batch.bindings):
        raise NotFound
    return _accumulation(survey)


def _accumulation(survey: Survey) -> Knob:
    named = [each for each in survey.settings if is_accumulation(each.name)]
    pool = candidates(named, survey.uses(Interest(is_accumulation)))
    pool = [each for each in pool if each.role is not Role.EVALUATION and _is_plausible(each)]
    chosen = agreed(tiers(pool)[0]) if pool else []
    if not chosen or not _takes_effect(chosen[0]):
        raise NotFound
    return Knob(ACCUMULATION, _bindings(chosen), chosen[0].setting.count)


def is_whole_batch(name: str, survey: Survey) -> bool:
    """Whether the job divides a batch of this name among its cards."""
    share = batch_share(name)
    return share is Share.ALL_CARDS or (share is not Share.ONE_CARD and survey.traits.splits_batch)


def _takes_effect(accumulation: Candidate) -> bool:
    """If it did not, the run would claim an effective batch that it does not have."""
    setting = accumulation.setting
    if setting.origin is Origin.SOURCE:
        central = setting.distance is Distance.SCRIPT or len(setting.path) > 1 or setting.name.isupper()
        return central and not setting.sometimes
    # transformers reads its own flag out of sight.
    read = accumulation.uses or setting.name == "gradient_accumulation_steps"
    return not setting.obstacle and bool(read or setting.origin <= Origin.NAMED_CONFIG)


def _darknet(survey: Survey) -> tuple[Setting, Setting] | None:
    """Darknet takes `batch / subdivisions` examples at a time, so only the second need change."""
    net = {each.name: each for each in survey.settings if each.path[0] in ("net", "network") and each.count}
    if {"batch", "subdivisions"} <= set(net) and not survey.program.script:
        return (
            (net["batch"], net["subdivisions"])
            if not (net["batch"].count or 1) % (net["subdivisions"].count or 1)
            else None
        )
    return None


def _is_described(setting: Setting, survey: Survey) -> bool:
    """A flag such as `-b` or `--rows`, whose help or other spelling says what its name does not."""
    flagged = (Origin.TYPED, Origin.OPTION)
    if setting.origin not in flagged or role_of(setting.help) is Role.EVALUATION:
        return False
    flags = (flag for option in survey.options if option.name == setting.name for flag in option.flags)
    if any(is_batch(flag) and role_of(flag) is not Role.EVALUATION for flag in flags):
        return True
    others = (each for each in survey.settings if each.origin in flagged and each.role is not Role.EVALUATION)
    return bool(_SAYS_BATCH.match(setting.help)) and not any(is_batch(each.name) for each in others)


def _is_plausible(candidate: Candidate) -> bool:
    """A value such as null or ${batch} only says that the real one is elsewhere."""
    setting = candidate.setting
    if setting.origin is Origin.TYPED:
        return True
    if setting.origin in (Origin.SOURCE, Origin.FORCED):
        # A variable called `batch` is as often a counter.
        counter = squeezed(setting.name) == "batch" and setting.count == 1 and not candidate.direct
        return setting.count is not None and not counter
    return parse_number(setting.text or "") is not None or setting.text == "auto"


def _share(candidate: Candidate) -> Share:
    share = batch_share(candidate.setting.name)
    return Share.PLAIN if share is None else share


def _in_order(pool: Sequence[Candidate]) -> list[list[Candidate]]:
    """A micro-batch that feeds the loader goes before a whole batch, even one that was typed."""
    groups = tiers(pool)
    if not any(each.direct or _share(each) is Share.ONE_CARD for each in groups[0]):
        groups.sort(
            key=lambda tier: (
                not any(
                    each.direct and _share(each) is Share.ONE_CARD and each.setting.count for each in tier
                )
            )
        )
    return groups


def _choose(tier: Sequence[Candidate]) -> list[Candidate]:
    usable = [each for each in tier if each.setting.count and not each.setting.obstacle]
    if not usable:
        setting = tier[0].setting
        why = setting.obstacle or f"is {setting.text}, which is not one whole number"
        raise NotFound(f"{setting.place} {why}")
    in_source = usable[0].setting.origin is Origin.SOURCE
    chosen = agreed(
        usable,
        lambda each: in_source and each.direct and each.trains,
        lambda each: in_source and each.setting.count != 1,
        lambda each: -_share(each),
    )
    # With one card a whole batch equals its micro-batch, and must stay as it is.
    return [each for each in chosen if _share(each) is _share(chosen[0]) or each.direct]


def _goes_along(evaluation: Candidate, main: Candidate) -> bool:
    setting = evaluation.setting
    if setting.obstacle or (setting.count or 1) == 1 or setting.distance is Distance.FAR:
        return False
    if setting.origin in (Origin.TYPED, Origin.NAMED_CONFIG, Origin.OPTION, main.setting.origin):
        return True
    return bool(evaluation.uses) and setting.distance is Distance.SCRIPT


def _fallbacks(groups: Sequence[Sequence[Candidate]], main: Candidate) -> tuple[tuple[Binding, ...], ...]:
    found = []
    for tier in groups:
        alike = [each for each in tier if _share(each) is _share(main) and each.setting.count != 1]
        alike = [each for each in alike if each.setting.distance is Distance.SCRIPT]
        with suppress(NotFound):
            found += [_bindings(_choose(alike))] if alike else []
    return tuple(found[:_MOST_FALLBACKS])


def _spans_gpus(main: Candidate, survey: Survey) -> bool:
    if any(use.multiplied and use.direct for use in main.uses):
        return False
    return is_whole_batch(main.setting.name, survey) or bool(_SAYS_TOTAL.search(main.setting.help))


def _bindings(chosen: Sequence[Candidate]) -> tuple[Binding, ...]:
    return tuple(dict.fromkeys(Binding(each.setting.place, each.setting.text) for each in chosen))
