"""Weighs the settings that may be one knob. It is pure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from launcher.discovery.names import Role
from launcher.discovery.setting import Distance, Origin, Setting, Use


class NotFound(Exception):
    """The message says why, if there is more to say. The settings are what the user may mean."""

    def __init__(self, reason: str = "", settings: Iterable[Setting] = ()) -> None:
        super().__init__(reason)
        self.settings = list(settings)


@dataclass(frozen=True)
class Candidate:
    setting: Setting
    uses: tuple[Use, ...]

    @property
    def role(self) -> Role | None:
        roles = {use.role for use in self.uses if not use.aside}
        if self.setting.role or self.setting.origin is not Origin.SOURCE:
            return self.setting.role
        return Role.EVALUATION if roles == {Role.EVALUATION} else None

    @property
    def trains(self) -> bool:
        return self.role is Role.TRAINING or any(
            use.role is Role.TRAINING and use.direct for use in self.uses
        )

    @property
    def direct(self) -> bool:
        return any(use.direct and use.role is not Role.EVALUATION for use in self.uses)


def candidates(named: Iterable[Setting], uses: Iterable[Use]) -> list[Candidate]:
    found: dict[Setting, list[Use]] = {setting: [] for setting in named}
    for use in uses:
        found.setdefault(use.setting, []).append(use)
    return [Candidate(setting, tuple(each)) for setting, each in found.items()]


def tiers(pool: Sequence[Candidate]) -> list[list[Candidate]]:
    """Grouped by origin, the likeliest to take effect first. A default that nothing reads comes last."""

    def order(candidate: Candidate) -> tuple[bool, Origin]:
        origin = candidate.setting.origin
        return origin > Origin.NAMED_CONFIG and not candidate.uses, origin

    return [list(group) for _, group in groupby(sorted(pool, key=order), key=order)]


def agreed(tier: Sequence[Candidate], *merits: Callable[[Candidate], int]) -> list[Candidate]:
    """Those with the one value that is left once each merit in turn has kept its best. Raises NotFound."""
    best = list(tier)
    for merit in (*merits, *_MERITS):
        top = max(map(merit, best))
        best = [candidate for candidate in best if merit(candidate) == top]

    if best[0].setting.distance is Distance.FAR:
        raise NotFound("", (each.setting for each in best if each.trains))
    if len({candidate.setting.text for candidate in best}) > 1:
        raise NotFound("its candidates disagree", (candidate.setting for candidate in best))
    near = [each for each in tier if each.setting.distance is not Distance.FAR]
    return best + [each for each in near if each not in best and each.setting.text == best[0].setting.text]


def _nearness(candidate: Candidate) -> int:
    setting = candidate.setting
    in_file = setting.origin in (Origin.NAMED_CONFIG, Origin.OTHER_CONFIG)
    return -len(setting.path) if in_file else -setting.distance


_MERITS: tuple[Callable[[Candidate], int], ...] = (
    lambda each: each.trains,
    lambda each: each.setting.asked,
    lambda each: not all(use.aside for use in each.uses),
    lambda each: each.direct and not each.setting.inline,
    _nearness,
)
