"""Gives Typer the options that several verbs share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from launcher.cli.completion import ladders
from launcher.cli.flags import FLAGS, field_of, to_options
from launcher.errors import UserError
from launcher.run.options import Options

T = TypeVar("T")
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LadderChoice = Annotated[
    str | None,
    typer.Option("--ladder", metavar="FILE|NAME", help=FLAGS["--ladder"].help, autocompletion=ladders),
]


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
