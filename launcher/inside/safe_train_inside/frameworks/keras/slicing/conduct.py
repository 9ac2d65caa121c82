"""What a model does to a batch besides computing each example by itself."""

import contextlib
from typing import Any, Callable, Iterator, List, NamedTuple

from ..library import Keras, layers_of, np, tf
from ..state import Snapshot, handles_of, metric_variables
from .refusals import Declined
from .samples import Example, joined

_SEEDS = ("seed", "StateVar")  # in the names of the variables that hold a random state


class Conduct(NamedTuple):
    draws: bool  # random numbers
    repeats: bool  # the same state gives the same outputs; if not, `mixes` cannot be known
    mixes: bool  # the output for one example depends on the others
    keeps: str  # the name of a variable that a call changes


def observe(model: Any, call: Callable[[Example], Any], a: Example, b: Example) -> Conduct:
    metrics = {id(each) for each in metric_variables(model)}
    variables = [each for each in model.non_trainable_variables if id(each) not in metrics]
    names = {id(h): getattr(each, "path", each.name) for each in variables for h in handles_of([each])}
    state = Snapshot(handles_of(variables))
    with _operations() as operations:
        ab = _arrays(call(joined(a, b)))
    moved = state.moved()
    state.restore()
    changing = Snapshot(moved)

    def outputs(*examples: Example) -> List[Any]:
        changing.restore()
        return _arrays(call(joined(*examples)))

    trials = list(zip(ab, outputs(a, b), outputs(a, a), outputs(b, b), outputs(a)))
    if any(not one.shape or both.shape != (2 * len(one), *one.shape[1:]) for both, *_, one in trials):
        raise Declined("an output's first axis is not the batch")
    kept = [names[id(each)] for each in moved if not any(word in names[id(each)] for word in _SEEDS)]
    repeats = all(_alike(both, again) for both, again, *_ in trials)
    draws = not repeats or len(kept) < len(moved) or any("Random" in name for name in operations)
    mixes = (
        repeats
        and not all(
            _alike(both, np.concatenate([aa[: len(one)], bb[len(one) :]]))
            # A card may take another kernel for another size, so this comparison is looser.
            and (draws or _alike(one, aa[: len(one)], slack=50))
            for both, _, aa, bb, one in trials
        )
    )
    return Conduct(draws, repeats, mixes, kept[0] if kept else "")


def may_differ_in_training(keras: Keras, model: Any) -> bool:
    """Whether a layer of the script's own is told when it trains."""
    own = [type(layer).call for layer in layers_of(model) if not keras.owns(type(layer).call)]
    return any(
        "training" in getattr(getattr(each, "__code__", None), "co_varnames", ["training"]) for each in own
    )


@contextlib.contextmanager
def _operations() -> Iterator[List[str]]:
    from tensorflow.python.framework import op_callbacks

    seen: List[str] = []

    def note(kind: Any, *_: Any, **__: Any) -> None:
        seen.append(tf.compat.as_str(kind))

    op_callbacks.add_op_callback(note)
    try:
        yield seen
    finally:
        op_callbacks.remove_op_callback(note)


def _arrays(outputs: Any) -> List[Any]:
    leaves = [each for each in tf.nest.flatten(outputs) if each is not None]
    if any(isinstance(each, (tf.RaggedTensor, tf.SparseTensor)) for each in leaves):
        raise Declined("its outputs are ragged or sparse")
    return [np.asarray(each) for each in leaves]


def _alike(one: Any, other: Any, slack: float = 1) -> bool:
    if one.dtype.kind in "OSUbiu":
        return bool(np.array_equal(one, other))
    tolerance = min(slack * (1e-4 if one.dtype.itemsize > 2 else 1e-2), 0.05)
    one, other = (
        np.nan_to_num(np.abs(each) if each.dtype.kind == "c" else each.astype("float32"))
        for each in (one, other)
    )
    return bool(np.abs(one - other).max(initial=0) <= tolerance * np.abs(one).max(initial=0))
