"""Hands the chosen cards to a container, which does not inherit CUDA_VISIBLE_DEVICES as a process does."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from launcher.command.program import PYTHON, program_name

PLACEHOLDER = "{gpus}"
_OWN_PLACEHOLDER = re.compile(r"(?<![${])\{gpus\}")  # a shell has ${gpus}
_ENGINES = ("docker", "podman", "nerdctl")
_SIMPLE = ("apptainer", "singularity")
# Every other option of `docker run` and `podman run` takes a value.
_SWITCHES = re.compile(
    r"-[ditPq]+|--(rm|rmi|detach|interactive|tty|init|privileged|read-only|publish-all|quiet|replace"
    r"|no-healthcheck|no-hosts|oom-kill-disable|sig-proxy|env-host|rootfs|disable-content-trust|use-api-socket)"
)
_VARIABLE = re.compile(r"(NVIDIA_VISIBLE_DEVICES=)(.*)")
_IMAGE = re.compile(r"\.(sif|simg|img)$|^\w+://")
_CDI = re.compile(r"(nvidia\.com/gpu=)(.*)")

_BY_NUMBER = re.compile(r"(cuda:|gpu:|(gpu|(?<!VISIBLE_)device)s?([-_]?ids?)?[= ]\[?)\{gpus\}", re.IGNORECASE)


class _Option(NamedTuple):
    start: int
    end: int
    flag: str
    lead: str  # of its value, before the cards
    cards: str | int  # `all`, a list, the placeholder or a count


def cards_asked(argv: Sequence[str]) -> tuple[str | int, str] | None:
    """The list or the count that a container's options ask for, and in which words."""
    options = [each for each in _options(argv) if each.cards not in ("all", PLACEHOLDER)]
    if not options:
        return None
    words = " ".join(word for each in options for word in argv[each.start : each.end])
    lists = [each.cards for each in options if isinstance(each.cards, str)]
    return ",".join(dict.fromkeys(lists)) if lists else options[0].cards, f"the container has {words}"


def inner_command(argv: Sequence[str]) -> tuple[str, ...] | None:
    """What follows the image's name. None if this is no container's command."""
    if _run_at(argv):
        return tuple(argv[_read_run(argv)[1] + 1 :])
    images = [at for at, word in enumerate(argv) if _IMAGE.search(word)]
    simple = images and {*map(program_name, argv[: images[0]])} & {*_SIMPLE}
    return tuple(argv[images[0] + 1 :]) if simple else None


def filled_in(argv: Sequence[str], cards: Sequence[str], narrow: bool) -> tuple[str, ...]:
    """Fills in the placeholder. With `narrow`, a container that takes any cards gets just these."""
    words, listed = list(argv), ",".join(cards)
    # A narrowed container numbers its cards anew, so that the variable would name others.
    narrow = narrow and "CUDA_VISIBLE_DEVICES" not in " ".join(argv)
    for each in reversed(_options(argv) if cards else []):
        if each.cards == PLACEHOLDER or (narrow and (each.cards == "all" or isinstance(each.cards, int))):
            if each.flag == "--gpus":
                # Docker reads the value as a line of CSV, so a list needs quotes of its own.
                new = ["--gpus", f'"device={listed}"' if len(cards) > 1 else f"device={listed}"]
            elif each.flag == "--device":
                new = [word for card in cards for word in ("--device", each.lead + card)]
            else:
                new = [each.flag, each.lead + listed]
            words[each.start : each.end] = new
    return tuple(
        word if _is_python_code(words, at) else _OWN_PLACEHOLDER.sub(listed or "-1", word)
        for at, word in enumerate(words)
    )


def _is_python_code(words: Sequence[str], at: int) -> bool:
    return at > 1 and words[at - 1] == "-c" and any(PYTHON.fullmatch(program_name(w)) for w in words[:at])


def picks_by_number(argv: Sequence[str]) -> bool:
    """Whether the placeholder stands where hiding cards would change its meaning, as in `cuda:{gpus}`."""
    return not _run_at(argv) and bool(_BY_NUMBER.search(" ".join(argv)))


def variables(argv: Sequence[str], visible: Mapping[str, str]) -> dict[str, str]:
    """Apptainer and Singularity pass on those with their prefix, even under --cleanenv."""
    engines = [name for name in map(program_name, argv) if name in _SIMPLE]
    return {f"{engine.upper()}ENV_{name}": text for engine in engines for name, text in visible.items()}


def out_of_reach(argv: Sequence[str], script: str = "") -> str | None:
    """Why the choice of card does not reach the job, if so. `script` is the text of its shell script."""
    names = [*map(program_name, argv)]
    if any(name in _SIMPLE for name in names):
        known = {"--nv", "--nvccli"} & set(argv) or not {"exec", "run"} & set(argv)
        return None if known else "The container may see no GPU, since the command has no --nv."
    if PLACEHOLDER in " ".join(argv) or _options(argv) or "CUDA_VISIBLE_DEVICES" in " ".join([*argv, script]):
        return None
    if _run_at(argv):
        option = "--device nvidia.com/gpu=" if "podman" in names else "--gpus device="
        return f"The choice of card does not reach the container. Add `{option}{PLACEHOLDER}` after `run`."
    if re.search(
        rf"^[^#\n]*\b({'|'.join(_ENGINES)})(-compose)? +(run|exec|compose|up|start)\b", script, re.M
    ) or ({*names} & {*_ENGINES, "docker-compose"} and {"exec", "up", "run", "start"} & set(argv)):
        return (
            "The choice of card does not reach the container. "
            f"Pass it on from $CUDA_VISIBLE_DEVICES, or put {PLACEHOLDER} in the command."
        )
    return None


def _run_at(argv: Sequence[str]) -> int:
    """Where the options of `docker run` start, or 0."""
    for at, word in enumerate(argv):
        rest = list(argv[at + 1 : at + 3])
        if rest[:1] in (["run"], ["container"]) and "run" in rest and program_name(word) in _ENGINES:
            return at + 2 + rest.index("run")
    return 0


def _options(argv: Sequence[str]) -> list[_Option]:
    return _read_run(argv)[0]


def _read_run(argv: Sequence[str]) -> tuple[list[_Option], int]:
    """The options about cards, and where the image's name stands."""
    found = []
    at = _run_at(argv) or len(argv)
    while at < len(argv) and argv[at].startswith("-"):
        start = at
        flag, equals, value = argv[at].partition("=")
        attached = flag[1:2] != "-" and len(flag) > 2 and flag[1] not in "ditPq"  # as in -p8888:8888
        if not (equals or attached or _SWITCHES.fullmatch(flag)):
            at += 1
            value = "".join(argv[at : at + 1])
        at += 1
        if flag == "--gpus":
            device = re.search(r"device=([^\"']*)", value)
            count = re.fullmatch(r"(?:count=)?([0-9]+)", value)
            cards: str | int = device[1] if device else int(count[1][:4]) if count else value
            plain = device or count or value == PLACEHOLDER or value == "all"
            found += [_Option(start, at, flag, "", cards)] * bool(plain)
        elif flag in ("--device", "-e", "--env") and (match := (_CDI.match(value) or _VARIABLE.match(value))):
            found.append(_Option(start, at, flag, match[1], match[2]))
    return found, at
