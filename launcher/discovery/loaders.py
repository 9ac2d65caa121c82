"""Which of the loaders that were seen is the training's, and which the evaluation's."""

import linecache
import re
from collections.abc import Iterable, Mapping
from typing import Any

from launcher.discovery.names import Role, role_of
from launcher.discovery.seen import Seen
from launcher.inside.safe_train_inside.edits.given import site_of
from launcher.model.job import Binding
from launcher.settings.constants import LoaderArgument

Loader = Mapping[str, Any]
_ROLES = {"fit": Role.TRAINING, "evaluate": Role.EVALUATION, "predict": Role.EVALUATION}
_BATCH = "batch_size"


def for_training(seen: Seen) -> list[LoaderArgument]:
    """All of them have the same batch."""
    loaders = [each for each in _batching(seen) if _role(each, seen) is not Role.EVALUATION]
    fits = [each for each in seen.loaders if each["call"] == "fit"]
    if latest := arguments(seen, fits[-1:], _BATCH):
        return latest
    # A loader of single examples may draw whole batches from its data set.
    loaders = [each for each in loaders if each["call"] != "fit" and each["sizes"][_BATCH] > 1]
    sure = [each for each in loaders if each["sizes"][_BATCH] == seen.batch]
    if fits[1:]:  # the batch that was seen is that of the first, which did fit
        sure = [each for each in loaders if each["sizes"][_BATCH] > (seen.batch or 0)] or sure
    # Dataset.batch also cuts text into sequences, so it counts only if the model agrees or says nothing.
    likely = sure or [each for each in loaders if not (seen.batch and each["call"].endswith("batch"))]
    likely = [each for each in likely if _role(each, seen) is Role.TRAINING] or likely
    sizes = [each["sizes"][_BATCH] for each in likely]
    if not sizes:
        return []
    size = sizes[-1] if likely[-1]["call"].endswith("batch") else max(sizes)
    return arguments(seen, (each for each in likely if each["sizes"][_BATCH] == size), _BATCH)


def for_evaluation(seen: Seen, only_evaluates: bool) -> list[LoaderArgument]:
    loaders = [each for each in _batching(seen) if only_evaluates or _role(each, seen) is Role.EVALUATION]
    found = arguments(seen, loaders, _BATCH)
    found += arguments(
        seen, [each for each in seen.loaders if each["call"] == "fit"][-1:], "validation_batch_size"
    )
    return [each for each in found if each.old == seen.evaluation_batch] or found


def arguments(seen: Seen, loaders: Iterable[Loader], name: str) -> list[LoaderArgument]:
    return [
        LoaderArgument(seen.program, site_of(each), name, each["sizes"][name])
        for each in loaders
        if name in each["sizes"]
    ]


def bindings(places: Iterable[LoaderArgument]) -> tuple[Binding, ...]:
    return tuple(dict.fromkeys(Binding(place, str(place.old)) for place in places))


def _batching(seen: Seen) -> list[Loader]:
    return [each for each in seen.loaders if _BATCH in each["sizes"]]


def _role(loader: Loader, seen: Seen) -> Role | None:
    role = _own_role(loader)
    others = [each for each in _batching(seen) if each is not loader]
    # Beside a loader that shuffles, one that does not is an evaluation's.
    if role is None and any(each["shuffles"] and _own_role(each) is Role.TRAINING for each in others):
        return Role.EVALUATION
    if role is None and seen.batch and seen.batch != loader["sizes"][_BATCH] == seen.evaluation_batch:
        return Role.EVALUATION
    return role


def _own_role(loader: Loader) -> Role | None:
    if loader["call"] in _ROLES:
        return _ROLES[loader["call"]]
    lines = [linecache.getline(file, line) for file, line in loader["frames"][:2]]
    # The name that it is given tells more than the call, whose function may be `train` in any case.
    names = [found[1] for line in lines if (found := re.match(r"([^=(]+)=", line))]
    return role_of(*names) or (Role.TRAINING if loader["shuffles"] else None)
