"""Console events, turned into the events that signals are elsewhere."""

import ctypes
import signal
import threading

from launcher.system.events import Inbox, Meaning, Received
from launcher.system.windows import api

CTRL_C, CTRL_BREAK, _CLOSE, _SHUTDOWN = 0, 1, 2, 6
_SIGHUP = 1
_NUMBERS = {CTRL_C: signal.SIGINT, CTRL_BREAK: signal.SIGBREAK, _CLOSE: _SIGHUP, _SHUTDOWN: _SIGHUP}
_EVENTS = {
    signal.SIGINT: Received(signal.SIGINT, Meaning.INTERRUPT, to_group=True),
    # It is also how an outer safe-train asks us to stop.
    signal.SIGBREAK: Received(signal.SIGBREAK, Meaning.TERMINATE, to_group=True),
    # Unlike a terminal's hangup, nothing on a console survives its closing.
    _SIGHUP: Received(_SIGHUP, Meaning.HANGUP, to_group=True),
    signal.SIGTERM: Received(signal.SIGTERM, Meaning.TERMINATE),  # only this process can raise it
}
_handlers: list[object] = []  # Windows keeps only their addresses


class Signals:
    """A context in which signals wait to be asked for."""

    def __init__(self) -> None:
        self._inbox = Inbox()
        self._open = False

    def __enter__(self) -> "Signals":
        self._previous = signal.signal(signal.SIGTERM, lambda number, _: self._inbox.put(number))
        self._open = True
        _handlers.append(api.ConsoleHandler(self._on_console_event))
        api.set_console_handler(_handlers[-1], True)
        return self

    def __exit__(self, *_: object) -> None:
        # Taking the handler away would wait for one that is running, and a closing console's never returns.
        self._open = False
        signal.signal(signal.SIGTERM, self._previous)

    def _on_console_event(self, event: int) -> bool:
        """Windows calls it on a thread of its own. False passes the event on to Python."""
        if not self._open:
            return False
        self._inbox.put(_NUMBERS.get(event))  # a service also hears of every user's logoff
        if event in (_CLOSE, _SHUTDOWN):
            # To return is to be killed. Staying gains a few seconds in which to finish the record.
            threading.Event().wait()
        return True

    def wake(self) -> None:
        """Ends the current `wait`. Any thread may call it."""
        self._inbox.put(None)

    def wait(self, seconds: float) -> list[Received]:
        return [_EVENTS[number] for number in dict.fromkeys(self._inbox.take(seconds))]

    @staticmethod
    def die_of(number: int) -> None:
        """A Windows shell hears Ctrl-C itself, so the exit code need not tell it."""


def hears_ctrl_c() -> bool:
    """Not after `start /b`, for one. Windows has no call that says so, only a flag in the process."""
    word = ctypes.sizeof(ctypes.c_void_p)
    parameters = ctypes.c_size_t.from_address(api.process_block() + 4 * word).value
    return not ctypes.c_uint32.from_address(parameters + 16 + word).value & 1
