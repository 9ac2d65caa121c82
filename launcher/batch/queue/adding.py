"""Turns one `queue add` into its jobs. All are checked before any is stored."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from launcher.batch.queue.entry import CPU_DEMAND, Entry, Order
from launcher.batch.queue.grid import combinations, fill, filled, keys_in, read_grid
from launcher.batch.queue.naming import Names, checked_name
from launcher.batch.queue.store import Store
from launcher.batch.slurm.submission import Checked, check
from launcher.errors import UserError
from launcher.gpus.visible import VISIBLE
from launcher.record.secrets import MASK


@dataclass(frozen=True)
class Placing:
    """What the user says of a job's name and turn."""

    name: str | None = None
    after: Sequence[str] = ()
    priority: int | None = None


def draft_jobs(
    store: Store,
    order: Order,
    placing: Placing,
    axes: Sequence[str],
    after_each: str | None,
    warn: Callable[[str], None],
) -> list[tuple[Entry, Order]]:
    names, grid = Names(store), read_grid(axes)
    leaders = [store.get(number) for number in names.existing([after_each])] if after_each else [None]
    texts = [*order.job.argv, order.options.ladder or "", str(order.options.report), placing.name or ""]
    used = keys_in(texts)
    for key in sorted(grid.keys() - used):
        raise UserError(f"--grid: the command has no {{{key}}}. Write {{{key}}} where its value belongs.")
    jobs, own = [], combinations(grid, len(leaders))
    known = grid.keys() | {key for leader in leaders if leader for key in leader.values}
    # {gpus} is filled in when the job has its cards.
    for key in sorted(used - known - {"gpus"}) if known else ():
        warn(f"{{{key}}} is no key of the grid, so it stays as it is. The keys: {', '.join(sorted(known))}.")
    demands: dict[str | None, int] = {}
    for leader, mine in ((leader, mine) for leader in leaders for mine in own):
        values = {**_inherited(leader, used), **mine}
        its = filled(order, values)
        if its.options.ladder not in demands:  # reading the script for each of a thousand would take minutes
            checked = check(its.job, its.options)
            demands[its.options.ladder] = demand_of(checked)
            for warning in checked.warnings:
                warn(warning)
        shown = dict(zip(values, its.shown(values.values()), strict=True))
        after = names.existing(fill(word, values) for word in placing.after)
        entry = Entry(
            0,
            its.command,
            str(its.job.folder),
            name="" if placing.name is None else checked_name(fill(placing.name, shown)),
            after=sorted({*after, leader.id}) if leader else after,
            priority=placing.priority or 0,
            values=shown,
            demand=demands[its.options.ladder],
        )
        jobs.append((entry, its))
    return jobs


def demand_of(checked: Checked) -> int:
    """Where one job finds no card, another of the same demand is not tried."""
    job, options = checked.job, checked.options
    if options.gpus == "none":
        return CPU_DEMAND
    facts = options.gpus, options.min_free, options.share, checked.plan.gpus, job.env.get(VISIBLE)
    return zlib.crc32(ascii([facts, job.folder, job.argv[:2]]).encode())


def usable_values(entry: Entry, keys: set[str]) -> dict[str, str]:
    """An entry keeps its values as they are shown, so a secret among them is gone."""
    for key in keys:
        if MASK in entry.values.get(key, ""):
            raise UserError(f"The value of `{key}` in job {entry.id} is a secret, and was not kept. Type it.")
    return entry.values


def _inherited(leader: Entry | None, keys: set[str]) -> dict[str, str]:
    return usable_values(leader, keys) if leader else {}
