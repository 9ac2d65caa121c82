"""Jobs of the queue that have no record, and that a report of runs alone would pass over."""

from launcher.batch.queue.settling import settle_one
from launcher.batch.queue.store import Store
from launcher.batch.queue.turns import blocked
from launcher.model.run import moment
from launcher.record.paths import home
from launcher.results.history.night import Unstarted


def unstarted_jobs(since: float) -> list[Unstarted]:
    store = Store()
    stored = store.entries() if (home() / "queue").is_dir() else []
    entries = {e.id: (settle_one(store, e.id) or e) if e.active else e for e in stored}
    hindrances = blocked(entries)
    return [
        Unstarted(entry.label, entry.command, entry.reason, hindrances.get(entry.id, ""))
        for entry in entries.values()
        if not entry.run
        and (
            entry.state == "queued"
            or (entry.state == "failed" and moment(entry.ended or entry.added) >= since)
        )
    ]
