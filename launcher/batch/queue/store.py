"""The queue on disk: a folder for each job, with its order and its entry's revisions 1.json, 2.json, ...

A change creates the next revision, which only one process can do. That needs no lock, so none
is left behind by a crash, and it holds on NFS, where locks may not reach other machines.
"""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from launcher.batch.queue.control import note_change
from launcher.batch.queue.entry import Entry, Order, entry_text, order_text, parse_entry, parse_order
from launcher.errors import UserError
from launcher.record.files import make_private, read_whole, write_whole
from launcher.record.paths import home
from launcher.system import replace_file

_LONGEST_ADD = 3600


class Store:
    """`warn` hears once of each entry that cannot be read."""

    def __init__(self, warn: Callable[[str], None] = lambda _: None) -> None:
        self.folder = home() / "queue"
        self._warn = warn
        self._known: dict[int, Entry] = {}
        self._damaged: set[int] = set()

    def add_all(self, jobs: Sequence[tuple[Entry, Order]]) -> list[Entry]:
        """Gives them their numbers. Those with values of a grid become one sweep."""
        entries: list[Entry] = []
        try:
            make_private(self.folder)
            number = max(self.ids(), default=0) + 1
            for entry, order in jobs:
                while not _make_folder(self._folder(number)):
                    number += 1
                first = entries[0] if entries else replace(entry, id=number)
                sweep = first.id if entry.values else None
                entries.append(replace(entry, id=number, sweep=sweep, added=first.added))
                write_whole(self._order(entries[-1]), order_text(order))
                number += 1
            # The orders are the large part, so a disk that fills up is unlikely to leave half a sweep.
            for entry in entries:
                write_whole(self._revision(entry.id, 1), entry_text(entry))
        except OSError as error:
            raise self._refusal(error) from None
        finally:
            note_change()
        return entries

    def ids(self) -> list[int]:
        try:
            return sorted(int(name) for name in os.listdir(self.folder) if name.isdecimal())
        except FileNotFoundError:
            return []
        except OSError as error:
            raise self._refusal(error) from None

    def entries(self) -> list[Entry]:
        return [entry for number in self.ids() if (entry := self.get(number))]

    def get(self, number: int) -> Entry | None:
        """None if there is no such job, or it cannot be read."""
        known = self._known.get(number)
        if known and self._is_newest(known):
            return known
        try:
            names = [name.removesuffix(".json") for name in os.listdir(self._folder(number))]
            newest = max((int(name) for name in names if name.isdecimal()), default=0)
            return self._read(number, newest) if newest else None
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            if number not in self._damaged:
                self._damaged.add(number)
                self._warn(
                    f"Job {number} is passed over ({error}). Remove it: safe-train queue clear {number}"
                )
            return None

    def order(self, number: int) -> Order:
        try:
            return parse_order(self._order(self.get(number) or Entry(number, [], "")).read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(f"The command of job {number} cannot be read ({error}). Add it again.") from None

    def with_order(self, entry: Entry, order: Order) -> Entry:
        """The new order lies beside the old one, and counts only once the returned entry is put."""
        try:
            while True:
                entry = replace(entry, order=entry.order + 1, command=order.command)
                if _create(self._order(entry), order_text(order)):
                    return entry
        except OSError as error:
            raise self._refusal(error) from None

    def put(self, entry: Entry) -> Entry | None:
        """Stores a changed copy of an entry. None if another process has changed the original since."""
        entry = replace(entry, revision=entry.revision + 1)
        try:
            if not _create(self._revision(entry.id, entry.revision), entry_text(entry)):
                with suppress(OSError, ValueError):
                    self._read(entry.id, entry.revision)  # NFS may not list it yet
                return None
            note_change()
            if entry.state == "succeeded":  # nothing to retry, so the environment need not be kept
                self._drop_orders(entry.id)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._refusal(error) from None
        self._known[entry.id] = entry
        return entry

    def change(self, number: int, how: Callable[[Entry], Entry]) -> Entry | None:
        """Applies `how` to the entry as it is now, and returns the result."""
        while entry := self.get(number):
            changed = how(entry)
            if changed == entry:
                return entry
            if stored := self.put(changed):
                return stored
        return None

    def remove(self, number: int) -> None:
        """The last folder stays, empty, so that its number is not given out again."""
        try:
            with suppress(FileNotFoundError):
                self._drop_orders(number)
                # Oldest first, or an earlier state would come back for a moment.
                for path in sorted(self._folder(number).iterdir(), key=lambda path: path.name.zfill(20)):
                    path.unlink(missing_ok=True)
                note_change()
                if self._folder(number + 1).exists() or number < max(self.ids(), default=0):
                    shutil.rmtree(self._folder(number))
        except OSError as error:
            raise self._refusal(error) from None

    def remove_remains(self) -> None:
        """Of folders without an entry: those of `remove`, and of an `add` that was killed."""
        for number in self.ids():
            with suppress(OSError):
                empty = not self.get(number) and number not in self._damaged
                if empty and time.time() - self._folder(number).stat().st_mtime > _LONGEST_ADD:
                    self.remove(number)

    def _drop_orders(self, number: int) -> None:
        for path in self._folder(number).glob("order*.json"):
            path.unlink(missing_ok=True)

    def _is_newest(self, entry: Entry) -> bool:
        folder = f"{self.folder}{os.sep}{entry.id}{os.sep}"  # pathlib is too slow for thousands of jobs
        this, following = (f"{folder}{entry.revision + step}.json" for step in (0, 1))
        return not os.path.exists(following) and os.path.exists(this)

    def _read(self, number: int, revision: int) -> Entry:
        entry = parse_entry(read_whole(self._revision(number, revision)))
        self._known[number] = replace(entry, id=number, revision=revision)
        return self._known[number]

    def _folder(self, number: int) -> Path:
        return self.folder / str(number)

    def _order(self, entry: Entry) -> Path:
        return self._folder(entry.id) / (f"order-{entry.order}.json" if entry.order else "order.json")

    def _revision(self, number: int, revision: int) -> Path:
        return self._folder(number) / f"{revision}.json"

    def _refusal(self, error: OSError) -> UserError:
        return UserError(
            f"Cannot use the queue in {self.folder} ({error.strerror}). Mend that, or set SAFE_TRAIN_HOME."
        )


def _make_folder(path: Path) -> bool:
    with suppress(FileExistsError):
        path.mkdir(mode=0o700)
        return True
    return False


def _create(path: Path, text: str) -> bool:
    """False if the file exists."""
    draft = path.with_name(f".draft-{os.urandom(8).hex()}")
    write_whole(draft, text)
    try:
        os.link(draft, path)
    except FileExistsError:
        return draft.stat().st_nlink == 2  # NFS repeats a request whose answer was lost
    except OSError:  # a file system without hard links
        try:
            path.touch(0o600, exist_ok=False)
        except FileExistsError:
            return False
        replace_file(draft, path)
    finally:
        with suppress(OSError):  # Windows may refuse while a reader has the other name open
            draft.unlink()
    return True
