"""The queue as a table that keeps itself up to date. Only a terminal pays for importing Rich."""

import queue
import threading
from contextlib import suppress
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from launcher.batch.queue.entry import Entry
from launcher.batch.queue.listing import HEADINGS, Listing, tally
from launcher.batch.queue.turns import Entries
from launcher.system.console import Tone, format_message

_COLOURS = {"running": "cyan", "succeeded": "green", "failed": "red", "interrupted": "yellow"}
_EVERY = 1
_PATIENCE = 5
_MARGIN = 5


class LiveTable:
    """Drawn from a thread of its own, so that a stalled terminal does not hold up the queue."""

    def __init__(self, terminal: TextIO) -> None:
        self._console = Console(file=terminal)
        self._shown: tuple[Listing, list[Entry], str] = Listing({}), [], ""
        self._messages: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> "LiveTable":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._messages.put(None)
        self._thread.join(_PATIENCE)

    def show(self, whole: Entries, entries: list[Entry]) -> None:
        # What does not fit is left out: first the jobs that have ended, then the far end of the queue.
        urgent = sorted(entries, key=lambda e: (not e.active, e.over, -e.id if e.over else e.id))
        self._shown = Listing(whole), urgent, tally(entries)

    def say(self, text: str, tone: Tone) -> None:
        self._messages.put(format_message(text, tone, terminal=True).rstrip())

    def _draw(self) -> None:
        live = Live(console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        with suppress(OSError), live:
            message: str | None = ""
            while message is not None:
                try:
                    message = self._messages.get(timeout=_EVERY)
                except queue.Empty:
                    message = ""
                if message:
                    self._console.print(Text.from_ansi(message))
                live.update(self._render(*self._shown), refresh=True)

    def _render(self, listing: Listing, urgent: list[Entry], counts: str) -> Group:
        if not urgent:
            return Group()
        shown = sorted(urgent[: max(self._console.height - _MARGIN, 1)], key=lambda entry: entry.id)
        table = Table(box=None, pad_edge=False, expand=True)
        # The job's number stands for its run, which leaves room for its progress.
        headings = [
            each for each in HEADINGS if each != "RUN" and (each != "NAME" or any(e.name for e in shown))
        ]
        for heading in headings:
            table.add_column(heading, no_wrap=True, ratio=1 if heading in ("COMMAND", "NOTE") else None)
        for entry in shown:
            cells = dict(zip(HEADINGS, map(Text, listing.row(entry)), strict=True))
            cells["STATE"].stylize(_COLOURS.get(entry.state, "none"))
            table.add_row(*(cells[heading] for heading in headings))
        return Group(table, Text(counts))
