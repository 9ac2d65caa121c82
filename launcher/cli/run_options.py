"""The options that a run takes, for every verb that starts or schedules one."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from launcher.errors import UserError
from launcher.gpus.request import GpuCount
from launcher.run.options import Options
from launcher.units import parse_duration, parse_number, parse_size

T = TypeVar("T")
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LadderChoice = Annotated[
    str | None,
    typer.Option(
        "--ladder", metavar="FILE|NAME", help="Default: ./safe-train.yaml, else the shipped `default`."
    ),
]


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def _read_options(
    ladder: LadderChoice = None,
    gpus: Annotated[
        str | None, _text("N|all|none", "How many cards. Default: 1, or what the job asks for.")
    ] = None,
    min_free: Annotated[
        str | None, _text("SIZE", "Free memory a card needs: 6GiB, 50%. Default: 20%.")
    ] = None,
    wait: Annotated[str, _text("DURATION", "How long to wait for a card. Default: 12h.")] = "12h",
    share: Annotated[
        bool, typer.Option("--share", help="Take a card that another safe-train holds.")
    ] = False,
    require_gpu: Annotated[bool, typer.Option("--require-gpu", help="Fail rather than use the CPU.")] = False,
    max_attempts: Annotated[str, _text("N", "Default: 12.")] = "12",
    fresh: Annotated[bool, typer.Option("--fresh", help="Ignore what earlier runs learned.")] = False,
    report: Annotated[str | None, _text("FILE", "Also write the run record here.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the GPU, knobs and rungs; run nothing.")
    ] = False,
    run_id: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> Options:
    if require_gpu and gpus is not None and checked("--gpus", gpus, _gpu_count) == "none":
        raise UserError("--gpus none and --require-gpu contradict each other. Remove one.")
    return Options(
        ladder=ladder,
        gpus=None if gpus is None else checked("--gpus", gpus, _gpu_count),
        min_free=None if min_free is None else checked("--min-free", min_free, parse_size),
        wait=checked("--wait", wait, parse_duration),
        share=share,
        require_gpu=require_gpu,
        max_attempts=checked("--max-attempts", max_attempts, _count),
        fresh=fresh,
        report=None if report is None else checked("--report", report, _output_file),
        dry_run=dry_run,
        run_id=None if run_id is None else checked("--run-id", run_id, _run_id),
    )


def with_run_options(verb: Callable[..., T]) -> Callable[..., T]:
    """Shows Typer the run's options in place of the verb's parameter `options`."""
    shared = inspect.signature(_read_options).parameters
    own = [each for name, each in inspect.signature(verb).parameters.items() if name != "options"]

    @functools.wraps(verb)
    def wrapper(**given: Any) -> T:
        options = _read_options(**{name: given.pop(name) for name in shared})
        return verb(options=options, **given)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def command_of(context: typer.Context) -> list[str]:
    """What followed `--`."""
    if not context.obj or not context.obj[0]:
        raise UserError(f"No command was given. Put it after --: {context.command_path} -- python train.py")
    return list(context.obj)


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
