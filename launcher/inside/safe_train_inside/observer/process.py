"""How a process ends. The job's own `sys.excepthook` is left as it is."""

import atexit
import os
import sys
from typing import Any, Sequence

from .. import events
from ..features import install_feature
from ..imports import after_import
from ..patching import Builtin, patch
from ..protocol import Died, Ended
from . import private, progress, sources

_MOST_FRAMES = 60


class End:
    def __init__(self) -> None:
        self._started = os.getpid()
        self._reported = 0  # the process whose end has been sent. A fork inherits its parent's.

    def install(self) -> None:
        atexit.register(self._at_exit)
        for name in ("_exit", "execv", "execve"):
            patch(os, name, lambda original: Builtin("os", original, self._before_hard_exit), __name__)
        # A thread that never ends keeps a process that has failed from reaching atexit.
        _hook("Seeing a failure that a thread outlives", private.THREADS, self._reporting_first)
        _hook("Seeing how a worker process ends", private.WORKERS, self._watched)

    def _at_exit(self) -> None:
        error, traceback = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
        # A debugger or a test runner sets these too, for an exception that did not come from the top.
        self._report(error if traceback and traceback.tb_frame.f_back is None else None, traceback)

    def _before_hard_exit(self, args: Any, _: Any) -> None:
        if os.getpid() == self._started:
            _, error, traceback = sys.exc_info()
            self._report(error if len(args) == 1 and args[0] else None, traceback)

    def _reporting_first(self, shutdown: Any) -> Any:
        def reporting() -> Any:
            self._at_exit()
            return shutdown()

        return reporting

    def _watched(self, bootstrap: Any) -> Any:
        """multiprocessing catches its child's exception, and leaves a fork without running atexit."""

        def watched(process: Any, *args: Any, **options: Any) -> Any:
            own = process.run
            progress.forked()

            def run() -> None:
                try:
                    own()
                except BaseException as error:
                    # PyTorch's spawn passes an exception on, and then exits.
                    cause = (error.code and error.__context__) if isinstance(error, SystemExit) else error
                    self._report(cause or None, getattr(cause, "__traceback__", None))
                    raise
                self._report(None, None)

            process.run = run
            return bootstrap(process, *args, **options)

        return watched

    def _report(self, error: Any, traceback: Any) -> None:
        with events.tolerated("safe-train could not note how the process ended"):
            progress.report()
            if self._reported != os.getpid():
                self._reported = os.getpid()
                events.send(_death(error, traceback) if isinstance(error, BaseException) else Ended())


def _hook(title: str, names: Sequence[str], wrap: Any) -> None:
    module, _, path = names[0].partition(":")
    owner, _, name = path.rpartition(".")

    def hook(found: Any) -> None:
        install_feature(title, names, lambda: patch(getattr(found, owner, found), name, wrap, title))

    after_import(module, hook)


def _death(error: BaseException, traceback: Any) -> Died:
    frames, passing = [], 0
    while traceback:
        code = traceback.tb_frame.f_code
        frames.append([code.co_filename, traceback.tb_lineno, code.co_name])
        passing = passing + 1 if _only_passes_on(code, traceback.tb_lasti) else 0
        traceback = traceback.tb_next
    del frames[len(frames) - passing :]
    kind = type(error)
    return Died(
        program=sources.program(),
        arguments=sources.arguments(),
        parent=os.getppid(),
        error=f"{kind.__module__}.{kind.__name__}".replace("builtins.", ""),
        message=str(error),
        frames=frames if len(frames) < _MOST_FRAMES else frames[:30] + frames[-30:],
    )


def _only_passes_on(code: Any, at: int) -> bool:
    """Whether it is a wrapper of ours calling `original(*args)`, whose wrong arguments are the job's."""
    if "safe_train_inside" not in code.co_filename:
        return False
    import opcode  # only now, since most processes never die in our code

    return bool(code.co_code[at] == opcode.opmap.get("CALL_FUNCTION_EX"))
