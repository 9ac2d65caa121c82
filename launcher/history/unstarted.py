"""Jobs of the queue that have no record, and that a report of runs alone would pass over."""

from dataclasses import dataclass

from launcher.history.summary import moment
from launcher.record.paths import home


@dataclass(frozen=True)
class Unstarted:
    job: int
    command: list[str]
    reason: str  # why it was refused; empty while it is queued


def unstarted_jobs(since: float) -> list[Unstarted]:
    if not (home() / "queue").is_dir():
        return []
    from launcher.queue.store import Store

    return [
        Unstarted(entry.id, entry.command, entry.reason)
        for entry in Store().entries()
        if not entry.run
        and (
            entry.state == "queued"
            or (entry.state == "failed" and moment(entry.ended or entry.added) >= since)
        )
    ]
