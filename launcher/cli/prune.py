"""safe-train prune"""

from typing import Annotated

import typer

from launcher.cli.run_options import checked
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.results.history.old_runs import Spared, old_runs, remove
from launcher.results.history.prune import DAY, KEEP, OLDER_THAN
from launcher.results.history.records import Records
from launcher.system.console import printable, warn
from launcher.units import count, format_size, parse_duration, parse_number

_MOST_NAMED = 3


def command(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help=f"Since the run's end. Default: {OLDER_THAN // DAY}d."),
    ] = None,
    keep: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help=f"Spare the latest N runs. Default: {KEEP}; 0 with --older-than."
        ),
    ] = None,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Also remove runs that hold copies of checkpoints.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be removed.")] = False,
) -> int:
    """Remove the records and logs of old runs."""
    age = OLDER_THAN if older_than is None else _age(older_than)
    keep = keep if keep is not None else KEEP if older_than is None else 0
    records, sizes, code = Records(), [], 0
    verb = "Would remove" if dry_run else "Removed"
    spared: dict[Spared, list[str]] = {why: [] for why in Spared}
    for old in old_runs(records, age, keep, lambda run_id, why: spared[why].append(run_id)):
        name = old.folder.name + f", with {', '.join(old.checkpoints)}" * bool(old.checkpoints)
        if old.checkpoints and not checkpoints:
            print(printable(f"Kept {name}: this may be the only copy. Add --checkpoints to remove it."))
            continue
        try:
            if not dry_run:
                remove(old)
        except OSError as error:
            warn(f"Cannot remove {old.folder} ({error.strerror}).")
            code = LAUNCHER_ERROR
        else:
            print(printable(f"{verb} {name}"))
            sizes.append(old.bytes)
    span = older_than or f"{OLDER_THAN // DAY}d"
    policy = f"ended over {span} ago" + f", beyond the latest {keep}" * bool(keep)
    print(f"{verb} {count(len(sizes), 'run')} ({format_size(sum(sizes))}) that {policy}.", flush=True)
    reasons = {
        Spared.YOUNG: f"at work within the last {span} (--older-than)",
        Spared.LATEST: f"among the latest {keep} (--keep)",
        Spared.LIVE: "still running or waiting",
        Spared.UNREADABLE: "the record cannot be read",
        Spared.LINKED: "reached by a link",
    }
    for why, reason in reasons.items():
        if ids := spared[why]:
            named = f" ({', '.join(ids)})" if len(ids) <= _MOST_NAMED else ""
            print(printable(f"Spared {count(len(ids), 'run')}{named}: {reason}."), flush=True)
    records.warn()
    return code


def _age(text: str) -> float:
    # Elsewhere a bare number is seconds. Here, someone who meant days would lose everything.
    if parse_number(text):
        raise UserError(f"--older-than {text} needs a unit. Write it like 30d or 12h.")
    return checked("--older-than", text, parse_duration)
