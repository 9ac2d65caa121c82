"""How a process ends. The job's own `sys.excepthook` is left as it is."""

import atexit
import os
import sys

from .. import events
from ..imports import after_import
from ..patching import Builtin, patch
from ..protocol import Died, Ended
from . import progress, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Set

_MOST_FRAMES = 60
_ended: "Set[int]" = set()
_started = os.getpid()


def install() -> None:
    atexit.register(_at_exit)
    patch(os, "_exit", lambda original: Builtin("os", original, _before_hard_exit), __name__)
    # A thread that never ends keeps a process that has failed from reaching atexit.
    after_import("threading", lambda module: patch(module, "_shutdown", _reporting_first, __name__))
    after_import("multiprocessing.process", lambda m: patch(m.BaseProcess, "_bootstrap", _watched, __name__))


def _at_exit() -> None:
    error, traceback = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    # A debugger or a test runner sets these too, for an exception that did not come from the top.
    _end(error if traceback and traceback.tb_frame.f_back is None else None, traceback)


def _before_hard_exit(args: "Any", _: "Any") -> None:
    if os.getpid() == _started:
        _, error, traceback = sys.exc_info()
        _end(error if args and args[0] else None, traceback)


def _reporting_first(shutdown: "Any") -> "Any":
    def reporting() -> "Any":
        _at_exit()
        return shutdown()

    return reporting


def _watched(bootstrap: "Any") -> "Any":
    """multiprocessing catches its child's exception, and leaves a fork without running atexit."""

    def watched(self: "Any", *args: "Any", **options: "Any") -> "Any":
        own = self.run
        progress.forked()

        def run() -> None:
            try:
                own()
            except BaseException as error:
                # PyTorch's spawn passes an exception on, and then exits.
                cause = (error.code and error.__context__) if isinstance(error, SystemExit) else error
                _end(cause or None, getattr(cause, "__traceback__", None))
                raise
            _end(None, None)

        self.run = run
        return bootstrap(self, *args, **options)

    return watched


def _end(error: "Any", traceback: "Any") -> None:
    with events.tolerated("safe-train could not note how the process ended"):
        progress.report()
        if os.getpid() not in _ended:
            _ended.add(os.getpid())
            events.send(_death(error, traceback) if isinstance(error, BaseException) else Ended())


def _death(error: BaseException, traceback: "Any") -> Died:
    frames, passing = [], 0
    while traceback:
        code = traceback.tb_frame.f_code
        frames.append([code.co_filename, traceback.tb_lineno, code.co_name])
        passing = passing + 1 if _only_passes_on(code, traceback.tb_lasti) else 0
        traceback = traceback.tb_next
    del frames[len(frames) - passing :]
    kind, text = type(error), str(error)
    return Died(
        program=sources.program(),
        arguments=[str(word) for word in sys.argv[1:200]],
        parent=os.getppid(),
        error=f"{kind.__module__}.{kind.__name__}".replace("builtins.", ""),
        # TensorFlow puts a long account of the graph before the cause.
        message=text if len(text) < 6000 else f"{text[:2000]}\n{text[-4000:]}",
        frames=frames if len(frames) < _MOST_FRAMES else frames[:30] + frames[-30:],
    )


def _only_passes_on(code: "Any", at: int) -> bool:
    """Whether it is a wrapper of ours calling `original(*args)`, whose wrong arguments are the job's."""
    return "safe_train_inside" in code.co_filename and code.co_code[at : at + 1] == _starred_call()


def _starred_call() -> bytes:
    import opcode  # only now, since most processes never die in our code

    return bytes([opcode.opmap["CALL_FUNCTION_EX"]])
