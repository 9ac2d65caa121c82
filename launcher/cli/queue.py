"""safe-train queue"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from launcher.batch.slurm.policy import DEFAULT_REQUEUES, Policy
from launcher.batch.slurm.script import Resources
from launcher.cli.run_options import Json, command_of, with_run_options
from launcher.cli.submit import Cpus, Extra, Memory, Partition, Requeues, Resumes, Time, read_resources
from launcher.errors import LAUNCHER_ERROR, UserError
from launcher.run.options import Options
from launcher.system.console import tell

if TYPE_CHECKING:
    from launcher.batch.queue.entry import Entry
    from launcher.batch.queue.store import Store

command = typer.Typer(help="Line up jobs, and run them over all free GPUs.", rich_markup_mode=None)

Ids = Annotated[
    list[int] | None, typer.Argument(metavar="ID...", help="From `queue list`.", show_default=False)
]


@command.command()
@with_run_options
def add(context: typer.Context, options: Options) -> int:
    """Add -- COMMAND, with this folder and environment."""
    from launcher.batch.queue.entry import Order
    from launcher.batch.queue.settling import forget_old
    from launcher.batch.slurm.submission import check
    from launcher.run.setup import current_job

    if options.dry_run:
        from launcher.cli.dry_run import show_dry_run

        return show_dry_run(options, command_of(context))
    job, store = current_job(command_of(context)), _store()
    for warning in check(job, options).warnings:
        _warn(warning)
    number = store.add(Order(job, options)).id
    forget_old(store)
    tell(f"Job {number} is queued. Unless the queue is running, start it: safe-train queue run --detach")
    print(number)
    return 0


@command.command()
def run(
    detach: Annotated[
        bool, typer.Option("--detach", help="Run in the background, through a logout.")
    ] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit each queued job to Slurm.")] = False,
    partition: Partition = None,
    time: Time = None,
    memory: Memory = None,
    cpus: Cpus = None,
    extra: Extra = None,
    requeues: Requeues = DEFAULT_REQUEUES,
    resumes: Resumes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --slurm: show the batch scripts.")] = False,
) -> int:
    """Run the queued jobs in order, until none is left."""
    resources = read_resources(partition, time, memory, cpus, extra, Policy(requeues, resumes))
    if slurm and detach:
        raise UserError("--slurm returns once the jobs are submitted, so leave out --detach.")
    if slurm:
        return _submit_all(resources, dry_run)
    if dry_run or resources != Resources():
        raise UserError("These options are for Slurm. Add --slurm, or leave them out.")
    return _detach() if detach else _drain()


@command.command("list")
def list_jobs(
    as_json: Json = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the table up to date.")] = False,
) -> None:
    """List the jobs and what has become of them."""
    from launcher.batch.queue.listing import as_document, table, tally
    from launcher.batch.queue.settling import settle

    store = _store()
    entries = settle(store)
    if as_json:
        print(json.dumps([as_document(entry) for entry in entries], indent=2))
    elif not entries:
        tell("The queue is empty. Add to it with: safe-train queue add -- COMMAND")
    elif watch and sys.stdout.isatty():
        from launcher.batch.queue.live import LiveTable

        with LiveTable(sys.stdout) as live:
            live.show(entries)
            while not all(entry.over for entry in entries):
                time.sleep(1)
                live.show(entries := settle(store))
    else:
        print(table(entries), tally(entries), sep="\n")


@command.command()
def cancel(
    ids: Ids = None,
    every: Annotated[bool, typer.Option("--all", help="Every job that has not ended.")] = False,
) -> int:
    """Take jobs off the queue, or stop them."""
    from launcher.batch.queue import actions

    return _for_each(actions.cancel, ids, every, lambda entry: not entry.over)


@command.command()
def retry(
    ids: Ids = None,
    every: Annotated[bool, typer.Option("--all", help="Every failed or interrupted job.")] = False,
) -> int:
    """Queue jobs again. An interrupted one goes on where it was."""
    from launcher.batch.queue import actions

    return _for_each(actions.retry, ids, every, lambda entry: entry.state in ("failed", "interrupted"))


@command.command()
def clear(ids: Ids = None) -> int:
    """Forget jobs that have ended, by default all. Their runs and logs stay."""
    from launcher.batch.queue import actions

    return _for_each(actions.clear, ids, not ids, lambda entry: entry.over)


def _for_each(
    action: "Callable[[Store, int], str]", ids: list[int] | None, every: bool, fits: "Callable[[Entry], bool]"
) -> int:
    from launcher.batch.queue.settling import settle

    if bool(ids) == every:
        raise UserError("Give either the ids from `safe-train queue list`, or --all.")
    store, code = _store(), 0
    # Queued jobs go first, or each would start as the one before it is cancelled.
    entries = sorted(filter(fits, settle(store)), key=lambda entry: entry.active)
    numbers = dict.fromkeys(ids or [entry.id for entry in entries])
    if not numbers:
        tell("There is no such job in the queue.")
    for number in numbers:
        try:
            tell(action(store, number))
        except UserError as error:
            tell(str(error), "bad")
            code = LAUNCHER_ERROR
    return code


def _drain() -> int:
    from launcher.batch.queue.runner import Runner
    from launcher.batch.queue.store import Store

    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return Runner(_store(), tell, lambda _: None).run()
    from launcher.batch.queue.live import LiveTable

    with LiveTable(sys.stderr) as live:
        return Runner(Store(lambda text: live.say(text, "warning")), live.say, live.show).run()


def _detach() -> int:
    from launcher.record.paths import home
    from launcher.system.detached import own_command, start_detached

    store = _store()
    if all(entry.over for entry in store.entries()):
        return _drain()
    log = store.folder / "runner.log"
    env = {**os.environ, "SAFE_TRAIN_HOME": str(home())} if os.environ.get("SAFE_TRAIN_HOME") else None
    try:
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        runner = start_detached([*own_command(), "queue", "run"], cwd=store.folder, env=env, **streams)
    except OSError as error:
        raise UserError(f"Cannot start a runner that writes to {log} ({error.strerror}).") from None
    tell(
        f"The queue runs in the background (pid {runner.pid}), until it is empty. You can log out.\n"
        f"Watch it with: safe-train queue list --watch\nLog: {log}"
    )
    return 0


def _submit_all(resources: Resources, dry_run: bool) -> int:
    from launcher.batch.queue import actions
    from launcher.batch.queue.settling import settle

    store, code = _store(), 0
    queued = [entry for entry in settle(store) if entry.state == "queued"]
    if not queued:
        tell("No job is queued. Add one with: safe-train queue add -- COMMAND")
    for entry in queued:
        try:
            submission = actions.submission_of(store, entry, resources)
            if dry_run:
                print(submission.describe())
            elif said := actions.submit(store, entry, submission, lambda text, _: _warn(text)):
                tell(said)
        except UserError as error:
            tell(f"Job {entry.id} stays queued. {error}", "bad")
            code = LAUNCHER_ERROR
    return code


def _store() -> "Store":
    from launcher.batch.queue.store import Store

    return Store(_warn)


def _warn(text: str) -> None:
    tell(text, "warning")
