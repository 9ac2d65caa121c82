"""The places where TensorFlow is intercepted, each once. Observing and rescuing both subscribe to them."""

import functools
import sys
import threading
from typing import Any, Callable, Dict, List, Tuple

from ...features import install_feature
from ...patching import patch
from . import private
from .library import unconverted, v1, version


class Call:
    """A call of the framework's function. Each subscriber in turn passes it on with `proceed`."""

    def __init__(
        self, name: str, plain: Any, waiting: List[Any], args: Tuple[Any, ...], kwargs: Dict[str, Any]
    ) -> None:
        self.name, self.plain, self._waiting, self.args, self.kwargs = name, plain, waiting, args, kwargs

    def proceed(self) -> Any:
        if self._waiting:
            return self._waiting.pop()(self)
        return self.plain(*self.args, **self.kwargs)


class Point:
    def __init__(self) -> None:
        self._subscribers: List[Callable[[Call], Any]] = []

    def subscribe(self, subscriber: Callable[[Call], Any]) -> None:
        """It comes after those that have subscribed before."""
        self._subscribers.insert(0, subscriber)

    def pass_on(self, call: Call) -> Any:
        """For a point that gets some of another's calls."""
        return Call(call.name, call.plain, self._subscribers[:], call.args, call.kwargs).proceed()

    def intercept(self, owner: Any, name: str, by: str) -> None:
        def wrap(original: Any) -> Any:
            @functools.wraps(original)
            def inherited(*args: Any, **kwargs: Any) -> Any:  # a subclass may put another class in between
                return getattr(super(owner, args[0]), name)(*args[1:], **kwargs)

            plain = original if name in vars(owner) else inherited

            @unconverted
            @functools.wraps(original)
            def intercepted(*args: Any, **kwargs: Any) -> Any:
                return Call(name, plain, self._subscribers[:], args, kwargs).proceed()

            return intercepted

        patch(owner, name, wrap, by)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.tapes: List[Any] = []


class Interception:
    def __init__(self) -> None:
        self.function_run = Point()  # of a traced function: (function, arguments, captured inputs)
        self.tape_opened, self.tape_closed, self.gradient = Point(), Point(), Point()
        self.update = Point()  # an optimizer's
        self.session_run, self.session_closed = Point(), Point()
        self.error_made = Point()
        self.eager_failure = Point()  # if this returns, TensorFlow runs the operation again
        self._thread = _Thread()
        self.tape_opened.subscribe(self._opened)
        self.tape_closed.subscribe(self._closed)

    @property
    def tapes(self) -> List[Any]:
        """Those that are open in this thread."""
        return self._thread.tapes

    def _opened(self, call: Call) -> Any:
        result = call.proceed()
        self.tapes.append(call.args[0])
        return result

    def _closed(self, call: Call) -> Any:
        self.tapes[:] = [each for each in self.tapes if each is not call.args[0]]
        return call.proceed()

    def install(self, tf: Any) -> None:
        title = "Following TensorFlow"

        def public() -> None:
            self.error_made.intercept(tf.errors.OpError, "__init__", title)
            self.tape_opened.intercept(tf.GradientTape, "__enter__", title)
            self.tape_closed.intercept(tf.GradientTape, "__exit__", title)
            self.gradient.intercept(tf.GradientTape, "gradient", title)
            self.update.intercept(v1().train.Optimizer, "apply_gradients", title)
            self.session_run.intercept(v1().Session.__base__, "run", title)
            self.session_closed.intercept(v1().Session.__base__, "close", title)

        install_feature(title, (), public)
        if version() >= (1, 15):
            _install(self.function_run, "Following a tf.function", private.FUNCTIONS)
        if version() >= (2, 2):
            _install(self.eager_failure, "Freeing earlier models between two steps", private.EAGER_FAILURES)


def _install(point: Point, title: str, names: Tuple[str, ...]) -> None:
    module, _, path = names[0].partition(":")
    *owners, name = path.split(".")
    install_feature(
        title,
        names,
        lambda: point.intercept(functools.reduce(getattr, owners, sys.modules[module]), name, title),
    )
