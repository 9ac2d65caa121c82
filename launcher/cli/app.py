"""The Typer application: the run itself, and the verbs beside it."""

from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from launcher import __version__
from launcher.cli.run_options import command_of, with_run_options
from launcher.errors import UserError, did_you_mean
from launcher.run.options import Options

# Each is a module of this package with a `command`: a function, or a Typer of further verbs.
VERBS = (
    "init",
    "demo",
    "doctor",
    "gpus",
    "explain",
    "runs",
    "show",
    "logs",
    "report",
    "prune",
    "queue",
    "submit",
)

_EXAMPLES = """\b
Examples:
  safe-train -- python train.py --batch-size 64
  safe-train --dry-run -- python train.py
  safe-train --ladder vision --min-free 6GiB -- python train.py
  safe-train -- torchrun --nproc-per-node 4 train.py
"""


@with_run_options
def _run(
    context: typer.Context,
    options: Options,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> int:
    """Runs COMMAND on a free GPU, and retries it with smaller settings if it runs out of memory."""
    if version:
        print(f"safe-train {__version__}")
        raise typer.Exit
    if context.invoked_subcommand:
        if options != Options():
            raise UserError(f"Options go after the verb: safe-train {context.invoked_subcommand} [OPTIONS].")
        return 0
    if options.dry_run:
        from launcher.cli.dry_run import show_dry_run

        return show_dry_run(options, command_of(context))
    from launcher.cli.run import run_command

    return run_command(options, command_of(context))


def _build(verbs: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        subcommand_metavar="-- COMMAND [ARG]...",
        epilog=_EXAMPLES,
    )
    app.callback(invoke_without_command=True)(_run)
    for verb in verbs:
        command = import_module(f"launcher.cli.{verb}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=verb)
        else:
            app.command(verb)(command)
    return app


def invoke(ours: list[str], command: list[str]) -> int:
    """`command` is what followed `--`. Typer never parses it."""
    # Each verb costs its imports, so only the named one is loaded where that is enough.
    named = [word for word in ours if word in VERBS]
    verbs = named if named or (command and not {"-h", "--help"} & set(ours)) else VERBS
    try:
        code = _build(dict.fromkeys(verbs))(
            ours if ours or command else ["--help"],
            prog_name="safe-train",
            standalone_mode=False,
            obj=command,
        )
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        raise UserError(f"{message.rstrip('.')}. {_hint(message, ours)}".replace("?.", "?")) from None
    return code if isinstance(code, int) else 0


def _hint(message: str, args: list[str]) -> str:
    if message.startswith("No such command") and args[0] not in VERBS and "Did you mean" not in message:
        return (
            f"Put -- before your own command: safe-train -- python train.py. {did_you_mean(args[0], VERBS)}"
        )
    return "See safe-train --help."
