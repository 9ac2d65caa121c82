"""The settings on the command line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from launcher.command.program import Program
from launcher.command.shell import ShellCall
from launcher.discovery.names import is_batch
from launcher.discovery.option import Option, option_for
from launcher.discovery.setting import Origin, Setting
from launcher.settings.constants import PassedValue
from launcher.settings.places import Arg, Flag, Fragment, Variable, Word

_KEY = r"[A-Za-z_][\w./]{0,200}"
_OVERRIDE = re.compile(rf"\+{{0,2}}({_KEY})=(.*)", re.DOTALL)
_DOTTED = re.compile(r"[A-Z_][A-Z_0-9]*(\.[A-Z_0-9]+)+|[a-z_]+(\.[a-z_]+)+")
_INNER = re.compile(rf"(?<![\w./-])(({_KEY}) ?= ?)([0-9]+)(?![\w.]|,[0-9])")
_INNER_FLAG = re.compile(r"(?<![\w-])(--([\w-]{1,200})[ =]+)([0-9]+)(?![\w.,])")


def typed_settings(program: Program, options: Sequence[Option]) -> list[Setting]:
    """Of several spellings of one flag the last wins, as it does in the parser."""
    args = program.args
    # A parser reads no flags after `--`.
    ends = args.index("--") if options and "--" in args else len(args)
    found = [*_flags(args[:ends], program.word, options), *_overrides(args, program.word)]
    return list({setting.path: setting for setting in found}.values())


def positional_settings(program: Program) -> list[Setting]:
    return [
        Setting((f"argv[{index}]",), word, Word(index, word, program.word), Origin.TYPED)
        for index, word in enumerate(program.args, 1)
    ]


def shell_text_settings(text: str) -> list[Setting]:
    """The flags in a `sh -c` whose program is unknown."""
    return [
        Setting((name,), value, Fragment(lead, value), Origin.TYPED)
        for lead, name, value in _INNER_FLAG.findall(text)
    ]


def through_shell(setting: Setting, call: ShellCall, shell: Program, options: Sequence[Option]) -> Setting:
    """The same setting, reached from outside the shell script that types it."""
    place, text = setting.place, setting.text or ""
    key = place.flag if isinstance(place, Flag) else place.key if isinstance(place, Arg) else str(place)
    if isinstance(place, Flag | Arg) and call.forwards and place.read(shell.args) is not None:
        return replace(setting, place=replace(place, script=shell.word))
    if key in call.variables:
        return replace(setting, place=Variable(call.variables[key]))
    fragments = [place] if isinstance(place, Fragment) else [Fragment(key + gap, text) for gap in " ="]
    for fragment in fragments:
        if any(map(fragment.is_in, (shell.word, *shell.args))):
            return replace(setting, place=fragment)
    if call.forwards and isinstance(place, Flag) and option_for(key, options):
        return replace(setting, place=replace(place, script=shell.word))
    if call.program.script and isinstance(place, Flag | Arg) and " " not in text:
        return replace(setting, place=PassedValue(call.program.script, shell.word, key, text))
    return replace(setting, obstacle=f"is written into {shell.word}, where it cannot be changed")


def _flags(args: Sequence[str], script: str, options: Sequence[Option]) -> Iterator[Setting]:
    for word in args:
        flag = word.partition("=")[0]
        if not re.fullmatch(r"--?[A-Za-z][\w.-]*", flag):
            continue
        option = option_for(flag, options)
        if option and option.width == 0:
            continue
        if not option and re.fullmatch(r"-[A-Za-z][0-9]+", word) and (short := option_for(word[:2], options)):
            yield Setting((short.name,), word[2:], Fragment(word[:2], word[2:]), Origin.TYPED, short.help)
            continue
        path = tuple((option.name if option else flag.lstrip("-")).split("."))
        place = Flag(flag, script, width=option.width if option else 1 if is_batch(path[-1]) else None)
        if (text := place.read((script, *args))) is not None:
            yield Setting(path, text, place, Origin.TYPED, option.help if option else "")


def _overrides(args: Sequence[str], script: str) -> Iterator[Setting]:
    for word, following in zip(args, [*args[1:], None], strict=False):
        override = _OVERRIDE.fullmatch(word)
        if override and "=" not in override[2]:
            yield Setting(_path(override[1]), override[2], Arg(override[1], script), Origin.TYPED)
        elif following and _DOTTED.fullmatch(word) and re.match(r"[-(\[]?[0-9]", following):
            yield Setting(_path(word), following, Flag(word, script, width=1), Origin.TYPED)
        else:
            for lead, key, value in _INNER.findall(word):
                yield Setting(_path(key), value, Fragment(lead, value), Origin.TYPED)


def _path(key: str) -> tuple[str, ...]:
    return tuple(re.split(r"[./]", key))
