"""The daily pruning of old runs. Every run ends here, so it imports little until pruning is due."""

import time
from contextlib import suppress

from launcher.record.paths import home

DAY = 86400
OLDER_THAN = 90 * DAY
KEEP = 200
_PATIENCE = 2


def prune_now_and_then() -> None:
    """At most once a day, and for a moment. It leaves all that holds checkpoints, and never raises."""
    with suppress(Exception):
        stamp = home() / "pruned"
        with suppress(FileNotFoundError):
            if abs(time.time() - stamp.stat().st_mtime) < DAY:
                return
        stamp.touch(mode=0o600)
        if sum(1 for _ in (home() / "runs").iterdir()) <= KEEP:
            return
        from launcher.results.history.old_runs import old_runs, remove
        from launcher.results.history.records import Records

        give_up = time.monotonic() + _PATIENCE
        for old in old_runs(Records(), OLDER_THAN, KEEP):
            if not old.checkpoints:
                with suppress(OSError):
                    remove(old)
            if time.monotonic() > give_up:
                return
