"""safe-train init"""

import typer

from launcher.cli.run_options import command_of
from launcher.discovery.starter import starter_ladder
from launcher.errors import UserError
from launcher.ladder.load import LOCAL_NAMES
from launcher.run.setup import current_job
from launcher.system.console import tell, warn


def command(context: typer.Context) -> None:
    """Write a commented safe-train.yaml for the command after --."""
    job = current_job(command_of(context))
    name = next((name for name in LOCAL_NAMES if (job.folder / name).exists()), LOCAL_NAMES[0])
    text, warnings = starter_ladder(job)
    try:
        with (job.folder / name).open("x", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except FileExistsError:
        raise UserError(f"{name} is here already, and was left as it is. Edit it, or move it away.") from None
    except OSError as error:
        raise UserError(f"{name} cannot be written ({error.strerror}). Use a folder of your own.") from None
    for warning in warnings:
        warn(warning)
    tell(f"Wrote {name}. Check it with --dry-run.")
