"""A value that the job has somewhere, and that may turn out to be a knob."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from launcher.discovery.names import Role, role_of
from launcher.model.job import Place
from launcher.units import parse_number


class Origin(IntEnum):
    """Where two disagree, the lower usually wins in the job."""

    FORCED = 0  # the script overwrites what it parsed
    TYPED = 1
    NAMED_CONFIG = 2
    OPTION = 3  # the default of a flag
    VARIABLE = 4
    OTHER_CONFIG = 5  # one that the source names
    SOURCE = 6


class Distance(IntEnum):
    """From the script to the module that holds or names a setting."""

    SCRIPT = 0
    NEAR = 1
    FAR = 2  # deep in a large library, most of which this job never runs


@dataclass(frozen=True)
class Setting:
    path: tuple[str, ...]  # its name, after those of whatever holds it
    text: str | None
    place: Place
    origin: Origin
    help: str = ""
    obstacle: str = ""  # why it cannot be changed, if so
    sometimes: bool = field(default=False, compare=False)  # in a branch, or after `or`
    inline: bool = field(default=False, compare=False)  # a number written into a call
    asked: int = field(default=0, compare=False)  # how far the command names its file and its section
    distance: Distance = field(default=Distance.SCRIPT, compare=False)

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def role(self) -> Role | None:
        return role_of(*reversed(self.path))

    @property
    def count(self) -> int | None:
        """The value, if it is a whole number from 1 up."""
        number = parse_number(self.text or "")
        return number if isinstance(number, int) and number > 0 else None


@dataclass(frozen=True)
class Use:
    """The source reads a setting."""

    setting: Setting
    role: Role | None
    direct: bool  # a library call such as DataLoader takes it
    aside: bool = False  # it is only printed
    multiplied: bool = False  # on the way, as a batch for each card is
    divided: bool = False  # on the way, by the accumulation


@dataclass(frozen=True)
class Interest:
    """What to look for in the source."""

    is_name: Callable[[str], bool]
    is_taker: Callable[[str], bool] = lambda _: False  # by the name of the function that is called
