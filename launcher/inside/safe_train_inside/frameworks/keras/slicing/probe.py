"""Tries a model on two made-up examples, apart and together, to learn how its batch may be split.

Nothing else can tell whether a user's own loss is a mean or a sum, or whether a layer mixes examples.
"""

import contextlib
import math
from typing import Any, Dict, List, NamedTuple, Optional, Set

from ..library import Keras, np, tf
from . import passes, samples, terms
from .batches import Batch
from .refusals import Declined, brief, overrides
from .samples import Example, joined
from .shadows import shadowed
from .terms import COUNTED, MEAN, SUM, LossCall, Rules
from .tracing import outside_the_graph, traced

# Relative. Rounding stays below the first; a term that misses the second is neither a mean nor a sum.
_EXACT, _ROUGH = 2e-3, 0.2


class Findings(NamedTuple):
    rules: Rules
    remarks: List[str]
    example: Example


class _Term(NamedTuple):
    name: str
    value: float
    rule: Optional[str]  # if it is known without trying


class _Trial(NamedTuple):
    outputs: List[Any]
    compiled: List[_Term]
    added: List[_Term]
    total: List[_Term]  # only if the model has its own compute_loss


def examine(keras: Keras, model: Any, kind: str, batch: Batch) -> Findings:
    """Raises Declined. Leaves the model as it was."""
    with samples.without_trace(model):
        failure = None
        for a, b in samples.pairs(batch):
            try:
                trials = {"ab": _try(keras, model, kind, batch, joined(a, b))}
                break
            except (Declined, tf.errors.ResourceExhaustedError):
                raise
            except Exception as error:
                failure = failure or brief(error)
        else:
            raise Declined(f"it failed on a batch of two made-up examples ({failure})")
        others = {"again": joined(a, b), "aa": joined(a, a), "bb": joined(b, b), "a": a, "b": b}
        if any(term.rule is None for term in trials["ab"].compiled):
            # A slice may lack what a whole batch never does, such as one positive label.
            targets = range(batch.first_target, batch.first_weight)
            others["blank"] = [tf.zeros_like(each) if at in targets else each for at, each in enumerate(a)]
        for name, example in others.items():
            trials[name] = _try(keras, model, kind, batch, example)
    _check_outputs(trials)
    remarks: List[str] = []
    rules = Rules(_rules(trials, "compiled", remarks), _rules(trials, "added", remarks))
    if trials["ab"].total and ({*rules.compiled, *rules.added, *_rules(trials, "total", remarks)} != {MEAN}):
        raise Declined("its own compute_loss is not a plain mean over the examples")
    return Findings(rules, remarks, a)


def build(keras: Keras, model: Any, batch: Batch) -> None:
    """Builds it with the real batch's shapes, which Keras may keep in the model."""

    def call(tensors: List[Any]) -> None:
        passes.unsplit(keras, model, "predict", batch.holding(tensors))

    if not model.built or not all(layer.built for layer in model.layers):
        # A model that needs eager execution cannot be traced, but builds itself when it is first tried.
        tolerated = (Exception,) if tf.executing_eagerly() else ()
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in batch.tensors]
        with contextlib.suppress(*tolerated), outside_the_graph():
            traced(call, specs)
        if not model.built:
            raise Declined("the model is not built, and cannot be built without running it")


def _try(keras: Keras, model: Any, kind: str, batch: Batch, example: Example) -> _Trial:
    trial = _Trial([], [], [], [])

    def on_loss(call: LossCall) -> Any:
        value, name = call.value(), f"the loss {call.loss.name or type(call.loss).__name__}"
        trial.compiled.append(_Term(name, _number(value, name), _known_rule(call, value, name)))
        return value

    def on_added(layer: Any, value: Any) -> Any:
        name = f"the loss that {layer.name} adds"
        trial.added.append(_Term(name, _number(tf.reduce_sum(value) if keras.is_3 else value, name), None))
        return value

    def compute_loss(*args: Any, **kwargs: Any) -> Any:
        value, name = own_loss(*args, **kwargs), "the model's compute_loss"
        trial.total.append(_Term(name, _number(value, name), None))
        return value

    if kind == "predict":
        outputs = passes.unsplit(keras, model, kind, batch.holding(example))
    else:
        with contextlib.ExitStack() as stack:
            if hasattr(keras.Model, "compute_loss") and overrides(keras, model, "compute_loss"):
                own_loss = model.compute_loss
                stack.enter_context(shadowed(model, "compute_loss", compute_loss))
            stack.enter_context(terms.intercepted(keras, on_loss, on_added))
            outputs = stack.enter_context(passes.outputs_caught(model, measure=False))
            passes.unsplit(keras, model, "test", batch.holding(example))
    for output in tf.nest.flatten(outputs):
        if isinstance(output, (tf.RaggedTensor, tf.SparseTensor)):
            raise Declined("its outputs are ragged or sparse")
        if output is not None:
            trial.outputs.append(np.asarray(output))
    return trial


def _number(value: Any, name: str) -> float:
    if tf.convert_to_tensor(value).shape.rank:
        raise Declined(f"{name} is not reduced to one number")
    return float(tf.cast(value, tf.float64))


def _known_rule(call: LossCall, value: Any, name: str) -> Optional[str]:
    keras, loss = call.keras, call.loss
    if not keras.owns(call.method):
        return None
    parts = call.parts()
    if parts.divisor is not None:
        ours = float(parts.total) / float(parts.divisor) if parts.divisor else math.nan
        if math.isfinite(ours) and not _near(ours, float(value), 10 * _EXACT):
            raise Declined(f"{name} is masked in an unknown way")
        return COUNTED
    built_in = keras.owns(type(loss)) and keras.owns(getattr(loss, "fn", type(loss)))
    if built_in and parts.per_example and "circle" not in str(loss.name):
        return SUM if loss.reduction == "sum" else MEAN
    return None


def _check_outputs(trials: Dict[str, _Trial]) -> None:
    names = ("a", "ab", "again", "aa", "bb")
    for a, ab, again, aa, bb in zip(*(trials[name].outputs for name in names)):
        if not a.shape or ab.shape != (2 * len(a), *a.shape[1:]):
            raise Declined("an output's first axis is not the batch")
        is_random = not _alike(ab, again)
        if not is_random and not _alike(ab, np.concatenate([aa[: len(a)], bb[len(a) :]])):
            raise Declined("the output for one example depends on the others in its batch")


def _alike(one: Any, other: Any) -> bool:
    if one.dtype.kind in "OSUbiu":
        return bool(np.array_equal(one, other))
    tolerance = 1e-4 if one.dtype.itemsize > 2 else 1e-2
    one, other = (
        np.nan_to_num(np.abs(each) if each.dtype.kind == "c" else each.astype("float32"))
        for each in (one, other)
    )
    return bool(np.abs(one - other).max(initial=0) <= tolerance * np.abs(one).max(initial=0))


def _rules(trials: Dict[str, _Trial], group: str, remarks: List[str]) -> List[str]:
    found = {name: getattr(trial, group) for name, trial in trials.items()}
    if len({len(each) for each in found.values()}) > 1:
        raise Declined("the terms of its loss change from batch to batch")
    return [
        term.rule or _rule(term.name, {name: each[at].value for name, each in found.items()}, remarks)
        for at, term in enumerate(found["ab"])
    ]


def _rule(name: str, values: Dict[str, float], remarks: List[str]) -> str:
    if not all(map(math.isfinite, values.values())):
        raise Declined(f"{name} may not be finite on a small slice")
    a, b, ab = values["a"], values["b"], values["ab"]
    singles, doubles = abs(a) + abs(b), abs(values["aa"]) + abs(values["bb"])
    for rule, factor in ((MEAN, 1), (SUM, 2)):
        if singles and _near(doubles, singles * factor, _ROUGH):
            exact = _near(doubles, singles * factor, _EXACT) and _near(ab, (a + b) * factor / 2, _EXACT)
            if not exact and _near(ab, values["again"], _EXACT / 100):
                remarks.append(
                    f"{name[0].upper()}{name[1:]} couples the examples of a batch, and saw one slice at a "
                    "time, so the result differs from an unsplit run's."
                )
            return rule
    raise Declined(f"{name} could not be shown to be a mean or a sum over the examples")


def _near(one: float, other: float, tolerance: float) -> bool:
    return abs(one - other) <= tolerance * max(abs(one), abs(other))


def shared_rows(keras: Keras, model: Any, batch: Batch, example: Example) -> Set[int]:
    """The gradients, by position, whose rows are looked up once for a whole batch, as positions are."""

    def count_rows(tensors: Example) -> List[Any]:
        with passes.outputs_caught(model, measure=False), passes.gradients_caught(
            keras, model.optimizer, 1.0
        ) as caught:
            passes.unsplit(keras, model, "train", batch.holding(tensors))
        return [tf.size(each.indices) if isinstance(each, tf.IndexedSlices) else 0 for each, _ in caught]

    def count(tensors: Example) -> Any:
        if eagerly:
            return count_rows(tensors)
        # As a graph, it leaves out the backward pass, for which two examples may be too many.
        return traced(lambda: count_rows(tensors))()

    eagerly = tf.executing_eagerly()
    with samples.without_trace(model):
        counts = zip(count(example), count(joined(example, example)))
        return {at for at, (one, two) in enumerate(counts) if 0 < int(one) == int(two)}
