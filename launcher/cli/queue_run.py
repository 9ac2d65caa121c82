"""safe-train queue run"""

import os
import subprocess
import sys
import time
from typing import Annotated

import typer

from launcher.batch.queue import turns
from launcher.batch.queue.control import is_paused, live_runners
from launcher.batch.queue.listing import PAUSED
from launcher.batch.queue.runner import QueueRunner
from launcher.batch.queue.store import Store
from launcher.batch.queue.to_slurm import submit_all
from launcher.batch.slurm.policy import DEFAULT_REQUEUES, Policy
from launcher.batch.slurm.script import Resources
from launcher.cli.submit import Cpus, Extra, Memory, Partition, Requeues, Resumes, Time, read_resources
from launcher.errors import UserError
from launcher.record.files import make_private
from launcher.record.paths import home
from launcher.system.console import tell, warn
from launcher.system.detached import own_command, start_detached

_START_PATIENCE = 30


def run(
    detach: Annotated[
        bool, typer.Option("--detach", help="Run in the background, through a logout.")
    ] = False,
    stay: Annotated[bool, typer.Option("--stay", help="Go on waiting when the queue is empty.")] = False,
    max_gpus: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most cards that the queue holds at once.")
    ] = None,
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
    for flag, given in {"--detach": detach, "--stay": stay, "--max-gpus": max_gpus}.items():
        if slurm and given:
            raise UserError(f"--slurm returns once the jobs are submitted, so leave out {flag}.")
    if slurm:
        return submit_all(Store(warn), resources, dry_run)
    if dry_run or resources != Resources():
        raise UserError("These options are for Slurm. Add --slurm, or leave them out.")
    return _detach(stay, max_gpus) if detach else _drain(stay, max_gpus)


def _drain(stay: bool, max_gpus: int | None) -> int:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return QueueRunner(Store(warn), tell, lambda *_: None, stay, max_gpus).run()
    from launcher.batch.queue.live import LiveTable

    with LiveTable(sys.stderr) as live:
        return QueueRunner(
            Store(lambda text: live.say(text, "warning")), live.say, live.show, stay, max_gpus
        ).run()


def _detach(stay: bool, max_gpus: int | None) -> int:
    store = Store(warn)
    entries = {entry.id: entry for entry in store.entries()}
    if not stay and not turns.in_order(entries) and not any(entry.active for entry in entries.values()):
        return _drain(stay, max_gpus)
    log, before = store.folder / "runner.log", set(live_runners())
    env = {**os.environ, "SAFE_TRAIN_HOME": str(home())} if os.environ.get("SAFE_TRAIN_HOME") else None
    args = ["queue", "run", *["--stay"] * stay, *[f"--max-gpus={max_gpus}"] * bool(max_gpus)]
    try:
        make_private(store.folder)
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        runner = start_detached([*own_command(), *args], cwd=store.folder, env=env, **streams)
    except OSError as error:
        raise UserError(f"Cannot start a runner that writes to {log} ({error.strerror}).") from None
    # Or else the very next command would say that no runner is alive.
    give_up = time.monotonic() + _START_PATIENCE
    while runner.poll() is None and set(live_runners()) <= before and time.monotonic() < give_up:
        time.sleep(0.05)
    until = "and waits for more when it is empty" if stay else "until it is empty"
    tell(
        f"The queue runs in the background (pid {runner.pid}), {until}. You can log out.\n"
        f"Watch it with: safe-train queue list --watch\nLog: {log}"
    )
    if is_paused():
        warn(PAUSED)
    return 0
