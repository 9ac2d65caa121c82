"""Records each lack of memory that reaches the job, wherever TensorFlow raises it."""

import contextlib
import re
import sys
import threading
from typing import Any, Iterator, List, Optional

from ...rescue import raised
from .interception import Call, Interception
from .library import gist, tf

OUT_OF_MEMORY = re.compile(r"OOM when|[Oo]ut of memory|[Ff]ailed to allocate|Dst tensor is not initialized")
# These libraries need memory outside TensorFlow's pool, and seldom say that they lack it.
_STARVED = re.compile(r"CU(DNN|BLAS)_STATUS|cu[dD][nN][nN] |convolution algorithm|launch failed|DNN library")


def is_out_of_memory(error: BaseException) -> bool:
    """A full disk is a ResourceExhaustedError too."""
    return isinstance(error, tf.errors.OpError) and bool(OUT_OF_MEMORY.search(str(error.message)))


class _Thread(threading.local):
    held: Optional[List[Any]] = None


class Failures:
    def __init__(self, interception: Interception) -> None:
        self._thread = _Thread()
        interception.error_made.subscribe(self._made)

    def _made(self, call: Call) -> None:
        call.proceed()
        error, handled = call.args[0], sys.exc_info()[1]
        text = str(error.message)
        is_starved = _STARVED.search(text) and not isinstance(error, tf.errors.InvalidArgumentError)
        # Keras and sessions raise an error anew, with more words.
        is_known = isinstance(handled, tf.errors.OpError) and str(handled.message) in text
        if (is_starved or OUT_OF_MEMORY.search(text)) and not is_known:
            self._record(type(error), text)

    def _record(self, kind: type, text: str) -> None:
        if self._thread.held is None:
            raised.record(sys._getframe(), kind, gist(text))
        else:
            self._thread.held.append((kind, text))

    @contextlib.contextmanager
    def held_back(self) -> Iterator[List[Any]]:
        """The block's first failure is recorded at its end, unless a rescue has emptied the list."""
        outer, self._thread.held = self._thread.held, []
        try:
            yield self._thread.held
        finally:
            held, self._thread.held = self._thread.held, outer
            if held:
                self._record(*held[0])
