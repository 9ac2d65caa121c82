"""Runs one of Keras's own steps, but holds back what must happen only once for a batch."""

import contextlib
from typing import Any, Dict, Iterator, List, Tuple

from ..library import Keras, tf
from ..shadows import shadowed


def unsplit(keras: Keras, model: Any, kind: str, data: Any) -> Any:
    return getattr(keras.Model, f"{kind}_step").unsplit(model, data)


@contextlib.contextmanager
def outputs_caught(model: Any, measure: bool) -> Iterator[List[Any]]:
    """Yields a list that gets the model's outputs. The compiled metrics see them only if `measure`."""
    caught = []
    modern = hasattr(model, "compute_metrics")
    owner, name = (model, "compute_metrics") if modern else (model.compiled_metrics, "update_state")
    update = getattr(owner, name)

    def catch(*args: Any, **kwargs: Any) -> Any:
        caught.append(args[2 if modern else 1])
        return update(*args, **kwargs) if measure else {}

    with shadowed(owner, name, catch), contextlib.ExitStack() as stack:
        # Under a strategy a result waits for the other replicas, which cannot be done inside a loop.
        stack.enter_context(shadowed(model, "get_metrics_result", dict))
        for metric in model.metrics:
            stack.enter_context(shadowed(metric, "result", float))
        yield caught


@contextlib.contextmanager
def gradients_caught(keras: Keras, optimizer: Any, share: Any) -> Iterator[List[Tuple[Any, Any]]]:
    """Yields a list that gets (gradient, variable) for `share` of the loss, in place of an update.

    The share is taken before the backward pass, so that float16 overflows no sooner than in the whole batch.
    """
    caught: List[Tuple[Any, Any]] = []
    owed = [share]
    name = "scale_loss" if keras.is_3 else "minimize"
    method = getattr(optimizer, name)

    def with_share(loss: Any, *args: Any, **kwargs: Any) -> Any:
        with kwargs.get("tape") or contextlib.ExitStack():
            loss = loss * tf.cast(owed.pop(), loss.dtype)
        return method(loss, *args, **kwargs)

    def catch(pairs: Any, *_: Any, **__: Any) -> None:
        # Before TensorFlow 2.4 the step does not call `minimize`.
        caught.extend((_times(gradient, share) if owed else gradient, each) for gradient, each in pairs)

    with shadowed(optimizer, name, with_share), shadowed(optimizer, "apply_gradients", catch):
        yield caught


def _times(gradient: Any, share: Any) -> Any:
    return None if gradient is None else tf.scalar_mul(tf.cast(share, gradient.dtype), gradient)


@contextlib.contextmanager
def losses_tracked(keras: Keras, model: Any, share: Any) -> Iterator[None]:
    """Where Keras 3 would count each batch's loss once, a slice's counts by its share."""

    def weighted(update: Any) -> Any:
        def update_state(value: Any, sample_weight: Any = None) -> Any:
            return update(value, sample_weight=share if sample_weight is None else sample_weight)

        return update_state

    trackers = [model._loss_tracker, *getattr(model._compile_loss, "metrics", ())] if keras.is_3 else []
    with contextlib.ExitStack() as stack:
        for tracker in trackers:
            stack.enter_context(shadowed(tracker, "update_state", weighted(tracker.update_state)))
        yield


@contextlib.contextmanager
def metrics_paused(model: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for metric in model.metrics:
            stack.enter_context(shadowed(metric, "update_state", lambda *_, **__: None))
        yield


def results(model: Any) -> Dict[str, Any]:
    """What a step returns."""
    if hasattr(model, "get_metrics_result"):
        return dict(model.get_metrics_result())
    found: Dict[str, Any] = {}
    for metric in model.metrics:
        result = metric.result()
        found.update(result if isinstance(result, dict) else {metric.name: result})
    return found


def measure_whole(model: Any, data: Any, outputs: Any) -> Any:
    x, y, weights = (*data, None, None)[:3] if isinstance(data, (tuple, list)) else (data, None, None)
    if hasattr(model, "compute_metrics"):
        return model.compute_metrics(x, y, outputs, weights)
    model.compiled_metrics.update_state(y, outputs, weights)
    return results(model)
