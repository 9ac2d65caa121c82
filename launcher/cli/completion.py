"""What a shell offers at the Tab key."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from launcher.errors import UserError

_MOST_RUNS = 50


def jobs(incomplete: str) -> list[str]:
    from launcher.batch.queue.store import Store

    with suppress(UserError):
        entries = Store().entries()
        return _fitting(
            [*(str(entry.id) for entry in entries), *(entry.name for entry in entries)], incomplete
        )
    return []


def jobs_and_runs(incomplete: str) -> list[str]:
    from launcher.results.history.records import Records

    with suppress(UserError):
        return jobs(incomplete) + _fitting(sorted(Records().ids(), reverse=True), incomplete)[:_MOST_RUNS]
    return []


def ladders(incomplete: str) -> list[str]:
    from launcher.ladder.load import preset_names

    start = incomplete[: incomplete.rfind("/") + 1]
    files = [start + path.name for kind in ("*.yaml", "*.yml") for path in Path(start).glob(kind)]
    return _fitting([*preset_names(), *sorted(files)], incomplete)


def _fitting(words: Iterable[str], incomplete: str) -> list[str]:
    """A shell puts the word into the command line without quotes, so only plain ones are offered."""
    return [
        word
        for word in dict.fromkeys(words)
        if word.startswith(incomplete) and re.fullmatch(r"[\w./+=-]+", word)
    ]
