"""A flag that the script's parser knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from launcher.settings.places import Flag


class Position(Enum):
    """Where the parser will take the flag, if the command lacks it."""

    LAST = auto()
    FIRST = auto()  # a subcommand or a REMAINDER follows
    AFTER_VERB = auto()
    UNSURE = auto()


@dataclass(frozen=True)
class Option:
    flags: tuple[str, ...]  # the clearest spelling first
    name: str  # under which the script reads it
    help: str = ""
    source: str = ""  # file and line
    width: int | None = 1  # as for a Flag; 0 for a switch
    abbreviates: bool = False
    position: Position = Position.LAST
    verb: str = ""
    default: str | None = None

    def added(self, script: str, flag: str = "") -> Flag:
        """The place of the flag in a command that lacks it."""
        width = len(self.default.split()) if self.default and self.width != 1 else 1
        after = {Position.FIRST: script, Position.AFTER_VERB: self.verb}.get(self.position, "")
        return Flag(flag or self.flags[0], script, after, width, self.source)


def option_for(flag: str, options: Sequence[Option]) -> Option | None:
    """The option that the parser would take `flag` for."""
    exact = [option for option in options if flag in option.flags]
    longer = [
        option
        for option in options
        if option.abbreviates
        and flag.startswith("--")
        and any(each.startswith(flag) for each in option.flags)
    ]
    if exact:
        return exact[0]
    return longer[0] if flag != "--" and len({option.name for option in longer}) == 1 else None
