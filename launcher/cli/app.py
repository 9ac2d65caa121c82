"""The Typer application: the run itself, and the verbs beside it."""

import inspect
import re
from collections.abc import Iterable
from importlib import import_module
from itertools import pairwise
from typing import Annotated, Any

import typer

from launcher import __version__
from launcher.cli.run import run_command
from launcher.cli.run_options import command_of, with_run_options
from launcher.errors import UserError, did_you_mean
from launcher.run.dry_run import show_dry_run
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

_PLAIN_WORDS = {
    r"^Got unexpected extra arguments?(?:\(s\))? \((.*)\)": r"This was not expected: \1",
    r"Input should be a valid integer.*": "Give a whole number",
    r"Input should be greater than or equal to (\d+)": r"Give a number from \1 up",
    r"^Invalid value for '([^']*)'(?: / '[^']*')*": r"\1",
    r"requires an argument": "needs a value after it",
    r"^Missing command": "Say what to do",
}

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
        return show_dry_run(options, command_of(context))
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
    app = typer.main.get_command(_build(dict.fromkeys(verbs)))
    path, takes_command = _verb_of(app, ours)
    if command and not takes_command and not {"-h", "--help"} & set(ours):
        raise UserError(f"`{path}` runs no command, so leave out -- and what follows. See {path} --help.")
    try:
        code = app(
            ours if ours or command else ["--help"],
            prog_name="safe-train",
            standalone_mode=False,
            obj=command,
        )
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        raise UserError(_explained(message, ours, path, takes_command and not command)) from None
    return code if isinstance(code, int) else 0


def _verb_of(app: Any, args: list[str]) -> tuple[str, bool]:
    """The verb as it is typed, and whether it takes a command."""
    path = ["safe-train"]
    for word in args:
        if word not in getattr(app, "commands", ()):
            break
        app = app.commands[word]
        path.append(word)
    is_group = len(path) > 1 and hasattr(app, "commands")  # its own error is the clearer one
    return " ".join(path), is_group or "context" in inspect.signature(app.callback).parameters


def _explained(message: str, args: list[str], path: str, lacks_command: bool) -> str:
    for pattern, plain in _PLAIN_WORDS.items():
        message = re.sub(pattern, plain, message)
    message += "." * (message[-1:] not in ".?")
    see = f"See {path} --help."
    unknown = re.match(r"No such command '(.*?)'", message)
    if "Did you mean" in message:
        return f"{message} {see}"
    if unknown and path == "safe-train":
        hint = "Put -- before your own command: safe-train -- python train.py. " * lacks_command
        return f"{message} {hint}{did_you_mean(unknown[1], VERBS)}"
    if path in ("safe-train", "safe-train queue") or not lacks_command:
        return f"{message} {see}"
    # A word that is neither an option nor right after one.
    stray = any(
        not a.startswith("--") and not b.startswith("-") for a, b in pairwise(args[path.count(" ") - 1 :])
    )
    if message.startswith("This was not") or (stray and "No such option" in message):
        return f"{message} Is -- missing before your command? Write: {path} -- python train.py\n{see}"
    return f"{message} {see}"
