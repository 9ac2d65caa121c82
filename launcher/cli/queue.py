"""safe-train queue"""

import gc
import json
import shlex
import sys
import time
from collections.abc import Callable, Iterable
from typing import Annotated

import typer

from launcher.batch.queue import actions, clearing, turns, waiting
from launcher.batch.queue.adding import Placing, draft_jobs
from launcher.batch.queue.clearing import forget_old
from launcher.batch.queue.control import set_paused
from launcher.batch.queue.entry import Entry, Order
from launcher.batch.queue.listing import EMPTY, PAUSED, Listing, describe_blocked, describe_runners, tally
from launcher.batch.queue.naming import Names
from launcher.batch.queue.settling import settle
from launcher.batch.queue.store import Store
from launcher.batch.queue.view import View
from launcher.cli import queue_run
from launcher.cli.completion import jobs
from launcher.cli.run_options import Json, command_of, given_options, with_run_options
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.results.report.words import numbers
from launcher.run.dry_run import show_dry_run
from launcher.run.options import Options
from launcher.run.setup import current_job
from launcher.system.console import printable, tell, warn

command = typer.Typer(help="Line up jobs, and run them over all free GPUs.", rich_markup_mode=None)

Ids = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[ID]...",
        help="A number, a range like 5-9, or a name.",
        show_default=False,
        autocompletion=jobs,
    ),
]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="Usable wherever an ID is.")]
After = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ID",
        help="Start once that job, or every job of that name, has succeeded.",
        autocompletion=jobs,
    ),
]
Priority = Annotated[int | None, typer.Option(metavar="N", help="Higher goes first. Default: 0.")]


@command.command()
@with_run_options
def add(
    context: typer.Context,
    options: Options,
    name: Name = None,
    after: After = None,
    after_each: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="One job after each of these, with that job's {KEY} values.",
            autocompletion=jobs,
        ),
    ] = None,
    priority: Priority = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,...", help="One job for each combination, with {KEY} filled in."),
    ] = None,
) -> int:
    """Add -- COMMAND, with this folder and environment."""
    store, order = Store(warn), Order(current_job(command_of(context)), options)
    hear = (lambda _: None) if options.dry_run else warn
    drafts = draft_jobs(store, order, Placing(name, after or (), priority), grid or (), after_each, hear)
    if options.dry_run:
        if len(drafts) > 1:
            commands = "\n".join(printable(shlex.join(entry.command)) for entry, _ in drafts)
            print(f"It would add {len(drafts)} jobs:\n{commands}\n\nThe first of them:")
        return show_dry_run(drafts[0][1].options, [*drafts[0][1].job.argv])
    added = store.add_all(drafts)
    ids = [entry.id for entry in added]
    print(*ids, sep="\n", flush=True)
    forget_old(store)
    tell(f"{numbers(ids).capitalize()} {'are' if ids[1:] else 'is'} queued. {describe_runners()}")
    if any(entry.after for entry in added):
        _warn_of_blocked(store, ids)
    return 0


command.command()(queue_run.run)


@command.command("list")
def list_jobs(
    as_json: Json = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the table up to date.")] = False,
) -> None:
    """List the jobs and what has become of them."""
    gc.disable()  # thousands of entries make no cycles, and looking for them takes time
    view = View(Store(warn))
    view.settle()
    gc.enable()
    listing, entries = Listing(view.entries), view.entries.values()
    if as_json:
        print(json.dumps([listing.document(entry) for entry in entries], indent=2))
    elif not entries:
        tell(f"{EMPTY}\n{describe_runners()}")
    elif watch and sys.stdout.isatty():
        from launcher.batch.queue.live import LiveTable

        print(describe_runners())
        with LiveTable(sys.stdout) as live:
            live.show(view.entries, [*entries])
            while not all(entry.over for entry in view.entries.values()):
                time.sleep(1)
                if view.settle():
                    live.show(view.entries, [*view.entries.values()])
    else:
        print(listing.table(), f"{tally(entries)} {printable(describe_runners())}", sep="\n")


@command.command()
def pause() -> None:
    """Start no further job. Those that run go on."""
    actions.pause(Store(warn))
    tell(PAUSED)


@command.command()
def resume() -> None:
    """Start jobs again after a pause."""
    set_paused(False)
    tell(f"The queue is not paused any more. {describe_runners()}")


@command.command()
def wait(ids: Ids = None) -> int:
    """Wait for jobs to end, by default all. Exits 1 unless they succeeded."""
    store = Store(warn)
    return waiting.wait(store, set(Names(store).existing(ids or ())))


@command.command()
def cancel(
    ids: Ids = None,
    every: Annotated[bool, typer.Option("--all", help="Every job that has not ended.")] = False,
) -> int:
    """Take jobs off the queue, or stop them."""
    store = Store(warn)
    chosen = _choose(store, ids, every, lambda entry: not entry.over)
    code = _for_each(chosen, lambda number: actions.cancel(store, number))
    _warn_of_blocked(
        store, [entry.id for entry in store.entries() if not set(entry.after).isdisjoint(chosen)]
    )
    return code


@command.command()
@with_run_options
def retry(
    context: typer.Context,
    options: Options,
    ids: Ids = None,
    every: Annotated[bool, typer.Option("--all", help="Every failed or interrupted job.")] = False,
    name: Name = None,
    after: After = None,
    priority: Priority = None,
) -> int:
    """Queue jobs again, with any options or -- COMMAND given. An interrupted one goes on where it was."""
    if options.dry_run:
        raise UserError("A retry has no --dry-run. Try the command with: safe-train --dry-run -- COMMAND")
    store, new = Store(warn), command_of(context) if context.obj else []
    states = ("failed", "interrupted") if every else ("failed", "interrupted", "cancelled")
    try:
        chosen = _choose(store, ids, every, lambda entry: entry.state in states)
    except UserError as error:
        if not new and len(ids or ()) > 1:
            raise UserError(
                f"{error}\nA new command goes after --: {context.command_path} 2 -- COMMAND"
            ) from None
        raise
    changes, placing = given_options(context, options), Placing(name, after or (), priority)
    actions.check_new_command(store, chosen, new)
    code = _for_each(chosen, lambda number: actions.retry(store, number, new, changes, placing))
    if chosen and not code:
        tell(describe_runners())
        _warn_of_blocked(store, chosen)
    return code


@command.command()
def clear(ids: Ids = None) -> int:
    """Forget jobs that have ended, by default all. Their runs and logs stay."""
    store = Store(warn)
    cleared, refusals = clearing.clear(store, _choose(store, ids, not ids, lambda entry: entry.over))
    if cleared:
        tell(f"{numbers(cleared).capitalize()} {'are' if cleared[1:] else 'is'} cleared.")
    for refusal in refusals:
        tell(refusal, "bad" if ids else "plain")
    return LAUNCHER_ERROR if ids and refusals else 0


def _choose(store: Store, words: list[str] | None, every: bool, fits: Callable[[Entry], bool]) -> list[int]:
    """A range or a name stands for those of its jobs that fit. If none does, each will say why."""
    if bool(words) == every:
        raise UserError("Give either the ids from `safe-train queue list`, or --all.")
    entries, names = settle(store), Names(store)
    fitting = {number for number, entry in entries.items() if fits(entry)}
    chosen = sorted(fitting) if every else []
    for ids in map(names.ids, words or ()):
        chosen += [number for number in ids if number in fitting] or ids
    if not chosen:
        tell("There is no such job in the queue.")
    # Queued jobs go first, or each would start as the one before it is cancelled.
    return sorted(dict.fromkeys(chosen), key=lambda number: number in entries and entries[number].active)


def _for_each(ids: Iterable[int], action: Callable[[int], str]) -> int:
    code = 0
    for number in ids:
        try:
            tell(action(number))
        except UserError as error:
            tell(str(error), "bad")
            code = LAUNCHER_ERROR
    return code


def _warn_of_blocked(store: Store, ids: list[int]) -> None:
    blocked = turns.blocked({entry.id: entry for entry in store.entries()})
    for text in describe_blocked({number: blocked[number] for number in ids if number in blocked}):
        warn(text)
