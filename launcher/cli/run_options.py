"""The options that several verbs share. Those of a run are a table, which Typer is shown."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

from launcher.cli.completion import ladders
from launcher.errors import UserError, did_you_mean
from launcher.gpus.request import GpuCount
from launcher.model.fidelity import FLOORS
from launcher.run.options import Options
from launcher.units import parse_duration, parse_number, parse_size

T = TypeVar("T")
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def checked(option: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise UserError(f"{option}: {error}") from None


def _count(text: str) -> int:
    number = parse_number(text)
    if not isinstance(number, int) or number < 1:
        raise ValueError(f"`{text}` is not a whole number from 1 up.")
    return number


def _gpu_count(text: str) -> GpuCount:
    if text.lower() in ("all", "none"):
        return "all" if text.lower() == "all" else "none"
    try:
        return _count(text)
    except ValueError:
        raise ValueError(
            f"`{text}` is not a count from 1 up, `all` or `none`. "
            "To name cards, export CUDA_VISIBLE_DEVICES before safe-train."
        ) from None


def _floor(text: str) -> str:
    if text.lower() not in FLOORS:
        raise ValueError(f"`{text}` is not allowed. {did_you_mean(text, FLOORS)}")
    return text.lower()


def _output_file(text: str) -> Path:
    path = Path(text).absolute()
    if os.path.isdir(path):
        raise ValueError(f"`{text}` is a folder. Name a file, such as report.json.")
    if not os.path.isdir(path.parent):
        raise ValueError(f"the folder {path.parent} does not exist. Create it first.")
    return path


def _run_id(text: str) -> str:
    if not text.replace("-", "").isalnum():
        raise ValueError(f"`{text}` is not made of letters, digits and dashes.")
    return text


class Flag(NamedTuple):
    help: str  # empty for a hidden flag
    metavar: str = ""  # empty for a switch
    parse: Callable[[str], Any] = str


# Each sets the field of Options that has its name.
FLAGS = {
    "--ladder": Flag("Default: ./safe-train.yaml, else the shipped `default`.", "FILE|NAME"),
    "--gpus": Flag("How many cards. Default: 1, or what the job asks for.", "N|all|none", _gpu_count),
    "--min-free": Flag("Free memory a card needs: 6GiB, 50%. Default: 20%.", "SIZE", parse_size),
    "--wait": Flag("How long to wait for a card. Default: 12h.", "DURATION", parse_duration),
    "--share": Flag("Take a card that another safe-train holds."),
    "--require-gpu": Flag("Fail rather than train on the CPU."),
    "--max-attempts": Flag("Default: 12.", "N", _count),
    "--fidelity": Flag("The least that a rescue must keep. Default: any.", "|".join(FLOORS), _floor),
    "--finish-within": Flag(
        "How long a slow exact rescue may take. Default: 12h.", "DURATION", parse_duration
    ),
    "--no-hooks": Flag("Load nothing into the job, unless a rung needs it."),
    "--fresh": Flag("Ignore what earlier runs learned."),
    "--report": Flag("Also write the run record here.", "FILE", _output_file),
    "--dry-run": Flag("Show the GPU, the knobs and every rung; run nothing."),
    "--run-id": Flag("", "ID", _run_id),
}
LadderChoice = Annotated[
    str | None,
    typer.Option("--ladder", metavar="FILE|NAME", help=FLAGS["--ladder"].help, autocompletion=ladders),
]


def field_of(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def to_options(given: Mapping[str, str | bool | None]) -> Options:
    """None and False stand for a flag that was not given."""
    values: dict[str, Any] = {
        field_of(flag): checked(flag, value, FLAGS[flag].parse) if isinstance(value, str) else value
        for flag, value in given.items()
        if value not in (None, False)
    }
    options = Options(**values)
    if options.require_gpu and options.gpus == "none":
        raise UserError("--gpus none and --require-gpu contradict each other. Remove one.")
    return options


def with_run_options(verb: Callable[..., T]) -> Callable[..., T]:
    """Shows Typer the run's flags in place of the verb's parameter `options`."""

    @functools.wraps(verb)
    def wrapper(**given: Any) -> T:
        options = to_options({flag: given.pop(field_of(flag)) for flag in FLAGS})
        return verb(options=options, **given)

    own = [each for name, each in inspect.signature(verb).parameters.items() if name != "options"]
    parameters = [*map(_parameter, FLAGS), *(each.replace(kind=each.KEYWORD_ONLY) for each in own)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def _parameter(name: str) -> inspect.Parameter:
    flag = FLAGS[name]
    option = typer.Option(
        None if flag.metavar else False,
        name,
        metavar=flag.metavar or None,
        help=flag.help,
        hidden=not flag.help,
        autocompletion=ladders if name == "--ladder" else None,
    )
    shape = str | None if flag.metavar else bool
    return inspect.Parameter(field_of(name), inspect.Parameter.KEYWORD_ONLY, default=option, annotation=shape)


def given_options(context: typer.Context, options: Options) -> dict[str, Any]:
    """Those that were typed, even at their default, by their names in Options."""
    names = [name for name in map(field_of, FLAGS) if context.params[name] not in (None, False)]
    return {name: getattr(options, name) for name in names}


def command_of(context: typer.Context) -> list[str]:
    """What followed `--`."""
    if not context.obj or not context.obj[0]:
        raise UserError(f"No command was given. Put it after --: {context.command_path} -- python train.py")
    return list(context.obj)
