"""Loads spill.c, and asks the CUDA driver what a card can do."""

import contextlib
import ctypes
import os
import sys
from typing import Any, Callable, Iterator

CARD, SPILLED, PARKED = range(3)
_INTEGRATED, _CONCURRENT_MANAGED_ACCESS = 18, 89
_LIBRARY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libspill.so")


class Question(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("thread", "bytes", "free", "is_workspace")]


_Ask = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Question))


class State(ctypes.Structure):
    _fields_ = [
        ("ask", _Ask),
        ("holds_gil", ctypes.c_void_p),
        ("share", ctypes.c_double),
        ("limit", ctypes.c_size_t),
        ("headroom", ctypes.c_size_t),
        ("awaits_backward", ctypes.c_size_t),
        ("held", ctypes.c_size_t * 3),
        ("served", ctypes.c_size_t),
        ("most", ctypes.c_size_t),
    ]


class Native:
    """Where it cannot be loaded, `obstacle` says why, and `state` stays empty."""

    def __init__(self, torch: Any, ask: Callable[[Question], bool]) -> None:
        self.state, self.obstacle = State(), ""
        self._library: Any = None
        self._ask = _Ask(lambda question: ask(question.contents))
        allocator = os.path.join(os.path.dirname(torch.__file__), "lib", "libc10_cuda.so")
        if sys.platform != "linux" or not torch.version.cuda:
            self.obstacle = "that needs Linux and a CUDA build of PyTorch"
        elif not os.path.exists(_LIBRARY):
            self.obstacle = (
                "safe-train was installed without a C compiler; install `gcc`, and safe-train again"
            )
        else:
            self._library = ctypes.CDLL(_LIBRARY)
            state = State.in_dll(self._library, "spill")
            state.ask = self._ask
            state.holds_gil = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p)
            if self._library.spill_install(os.fsencode(allocator)):
                self.state = state
            else:
                self.obstacle = "this build of PyTorch asks for its memory in an unknown way"

    def place(self, address: int, size: int) -> int:
        return int(self._library.spill_place(ctypes.c_void_p(address), ctypes.c_size_t(size)))

    @contextlib.contextmanager
    def parking(self) -> Iterator[None]:
        self._library.spill_park(1)
        try:
            yield
        finally:
            self._library.spill_park(0)


def card_obstacle() -> str:
    """Why the job's first card cannot work on the host's memory. CUDA must have been started."""
    if _attribute(_INTEGRATED) == 1:
        return "this card has no memory of its own"
    if not _attribute(_CONCURRENT_MANAGED_ACCESS):
        return (
            "this card's driver cannot lend it main memory, as under Windows, WSL or in some virtual machines"
        )
    return ""


def can_pin(size: int) -> bool:
    """It goes past PyTorch, which never gives pinned memory back."""
    block = ctypes.c_void_p()
    if _driver().cuMemHostAlloc(ctypes.byref(block), ctypes.c_size_t(size), 0):
        return False
    return not _driver().cuMemFreeHost(block)


def _attribute(which: int) -> int:
    value = ctypes.c_int()
    _driver().cuDeviceGetAttribute(ctypes.byref(value), which, 0)
    return value.value


def _driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
