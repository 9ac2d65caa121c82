"""What holds for the queue as a whole: its pause, its runners, and the mark of its last change."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from launcher.batch.queue.owner import Owner
from launcher.errors import UserError
from launcher.record.document import read_stored, store
from launcher.record.files import make_private, read_whole
from launcher.record.paths import home

FORMAT = 1
ANNOUNCE_EVERY = 60
_LONGEST_SILENCE = 5 * 60


@dataclass(frozen=True)
class Presence:
    """A runner that will start what is added."""

    owner: Owner
    max_gpus: int | None = None

    def announce(self) -> None:
        with suppress(OSError):
            store(_path(self._name), FORMAT, asdict(self))

    def withdraw(self) -> None:
        with suppress(OSError):
            _path(self._name).unlink()

    @property
    def _name(self) -> str:
        return f"runner-{self.owner.host}-{self.owner.pid}.json"


def live_runners() -> list[Presence]:
    found = []
    for path in sorted(_path("").glob("runner-*.json")):
        with suppress(OSError, ValueError):
            runner = read_stored(read_whole(path), Presence, FORMAT, "a runner")
            owner = runner.owner
            if owner.is_alive() if owner.is_here else time.time() - path.stat().st_mtime < _LONGEST_SILENCE:
                found.append(runner)
            elif owner.is_here:
                path.unlink()
    return found


def is_paused() -> bool:
    return os.path.exists(_path("paused"))


def set_paused(paused: bool) -> None:
    try:
        if paused:
            _made("paused").touch(0o600)
        else:
            _path("paused").unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write to {_path('')} ({error.strerror}). Mend that first.") from None


def note_change() -> None:
    """Spares those who watch the queue a look at every entry. A mark that is lost only delays them."""
    with suppress(OSError):
        descriptor = os.open(_made("changed"), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "w", encoding="ascii") as file:
            file.write(os.urandom(8).hex())


def last_change() -> bytes:
    with suppress(OSError):
        return _path("changed").read_bytes()
    return b""


def is_due(chore: str, every: float) -> bool:
    """True at most once in so many seconds."""
    with suppress(OSError):
        if abs(time.time() - _path(chore).stat().st_mtime) < every:
            return False
    with suppress(OSError):
        _made(chore).touch(0o600)
    return True


def _path(name: str) -> Path:
    return home() / "queue-control" / name


def _made(name: str) -> Path:
    make_private(_path(""))
    return _path(name)
