"""Jobs of the queue that have no record, and that a report of runs alone would pass over."""

from launcher.batch.queue.store import Store
from launcher.record.paths import home
from launcher.results.history.night import Unstarted
from launcher.results.history.summary import moment


def unstarted_jobs(since: float) -> list[Unstarted]:
    return [
        Unstarted(entry.id, entry.command, entry.reason)
        for entry in (Store().entries() if (home() / "queue").is_dir() else ())
        if not entry.run
        and (
            entry.state == "queued"
            or (entry.state == "failed" and moment(entry.ended or entry.added) >= since)
        )
    ]
