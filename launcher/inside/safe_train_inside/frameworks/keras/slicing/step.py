"""One of Keras's steps, a slice at a time, with one update at the end."""

import contextlib
import weakref
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from ..library import Keras, tf
from . import passes, probe, refusals, terms
from .batches import Batch
from .loop import Loop, Yield
from .refusals import Declined
from .shadows import shadowed

_BATCH_NORM = (
    "BatchNormalization saw one slice of each batch at a time, so the result differs from an unsplit run's."
)


class _Learned:
    """What trying a model showed. It holds until the model is compiled or frozen anew."""

    def __init__(self, examine: Callable[[], probe.Findings]) -> None:
        self.shared_rows: Optional[Set[int]] = None
        self.refusal = ""
        try:
            self.findings = examine()
        except Declined as reason:
            self.refusal = str(reason)


_LEARNED: "weakref.WeakKeyDictionary[Any, Dict[Any, _Learned]]" = weakref.WeakKeyDictionary()


class SplitStep:
    """Making one may raise, and changes nothing. `run` does the step."""

    def __init__(self, keras: Keras, model: Any, kind: str, data: Any, slices: int) -> None:
        refusals.check_step(keras, model, kind)
        refusals.check_model(keras, model, kind)
        self._keras, self._model, self._kind, self._data = keras, model, kind, data
        self.batch = batch = Batch(data)
        self._learned = learned = self._learn()
        self._rules = learned.findings.rules
        self._norms = _batch_norms(model) if kind == "train" else []
        self.remarks = learned.findings.remarks + [_BATCH_NORM] * bool(self._norms)
        self._slices = min(slices, batch.known_size or slices)
        self._keeps_outputs = kind == "predict" or _has_own_metrics(keras, model)
        # The form of what a slice yields, which the first one shows.
        self._outputs: Any = None
        self._masked: List[bool] = []
        self._gradients: List[Tuple[Any, Any]] = []
        if kind == "train" and keras.is_3 and not model.optimizer.built:
            # An unbuilt LossScaleOptimizer would put its first scale into the graph for good.
            with tf.init_scope():
                model.optimizer.build(model.trainable_weights)
        counted = self._rules.compiled.count(terms.COUNTED)
        self._counting = Loop(batch, slices, self._count) if counted else None
        self._loop = Loop(batch, slices, self._visit, counted)
        if not tf.executing_eagerly():
            self._learn_shared_rows()

    def _learn(self) -> _Learned:
        model = self._model
        probe.build(self._keras, model, self.batch)
        loss = getattr(model, "_compile_loss" if self._keras.is_3 else "compiled_loss", None)
        forms = tuple((tensor.dtype, tensor.shape.rank) for tensor in self.batch.tensors)
        key = (self._kind == "predict", loss, forms, tuple(map(id, model.trainable_weights)))
        known = _LEARNED.setdefault(model, {})
        if key not in known:
            known[key] = _Learned(lambda: probe.examine(self._keras, model, self._kind, self.batch))
        if known[key].refusal:
            raise Declined(known[key].refusal)
        return known[key]

    def _learn_shared_rows(self) -> Set[int]:
        learned = self._learned
        if learned.shared_rows is None and any(form is tf.IndexedSlices for form, _ in self._gradients):
            learned.shared_rows = probe.shared_rows(
                self._keras, self._model, self.batch, learned.findings.example
            )
        return learned.shared_rows or set()

    def run(self, on_mismatch: Callable[[], None]) -> Any:
        divisors = self._counting.run([], on_mismatch)[0].sums if self._counting else []
        found, count = self._loop.run(divisors, on_mismatch)
        if self._gradients:
            self._model.optimizer.apply_gradients(self._whole_gradients(found, count))
        if not self._keeps_outputs:
            return passes.results(self._model)
        outputs = self._whole_outputs(found)
        return outputs if self._kind == "predict" else passes.measure_whole(self._model, self._data, outputs)

    def _count(self, tensors: List[Any], _share: Any, _common: List[Any]) -> Yield:
        """The divisors of the masked losses. In a graph, only what the masks depend on is computed."""
        rules, divisors = list(self._rules.compiled), []

        def on_loss(call: terms.LossCall) -> Any:
            if rules.pop(0) == terms.COUNTED:
                divisors.append(call.parts().divisor)
            return call.value()

        with contextlib.ExitStack() as stack:
            stack.enter_context(terms.intercepted(self._keras, on_loss, lambda _, value: value))
            stack.enter_context(passes.outputs_caught(self._model, measure=False))
            stack.enter_context(passes.metrics_paused(self._model))
            passes.unsplit(self._keras, self._model, "test", self.batch.holding(tensors))
        return Yield(divisors, [])

    def _visit(self, tensors: List[Any], share: Any, divisors: List[Any]) -> Yield:
        keras, model, data = self._keras, self._model, self.batch.holding(tensors)
        found = Yield([], [])
        if self._kind == "predict":
            self._yield_outputs(passes.unsplit(keras, model, "predict", data), found)
            return found
        gradients: List[Tuple[Any, Any]] = []
        with contextlib.ExitStack() as stack:
            stack.enter_context(terms.weighed(keras, self._rules, share, divisors))
            stack.enter_context(passes.losses_tracked(keras, model, share))
            outputs = stack.enter_context(passes.outputs_caught(model, measure=not self._keeps_outputs))
            if self._kind == "train":
                gradients = stack.enter_context(passes.gradients_caught(keras, model.optimizer, share))
            for norm in self._norms:
                # Its averages move once for each slice, and should forget no faster for that.
                stack.enter_context(shadowed(norm, "momentum", norm.momentum ** (1 / self._slices)))
            passes.unsplit(keras, model, self._kind, data)
        self._yield_gradients(gradients, found)
        if self._keeps_outputs:
            self._yield_outputs(outputs[0], found)
        return found

    def _yield_gradients(self, gradients: List[Tuple[Any, Any]], found: Yield) -> None:
        """Sparse ones stay sparse, since optimizers and clipping treat them differently."""
        forms: List[Tuple[Any, Any]] = []
        for gradient, variable in gradients:
            if isinstance(gradient, tf.IndexedSlices):
                found.rows.extend([gradient.values, gradient.indices])
                forms.append((tf.IndexedSlices, variable))
            elif gradient is not None:
                found.sums.append(tf.ensure_shape(gradient, variable.shape))
                forms.append((tf.Tensor, variable))
            else:
                forms.append((None, variable))
        if self._gradients and [form for form, _ in forms] != [form for form, _ in self._gradients]:
            raise Declined("the slices of one batch train different weights")
        self._gradients = forms

    def _whole_gradients(self, found: Yield, count: Any) -> List[Tuple[Any, Any]]:
        """Takes them out of `found`."""
        pairs, shared = [], self._learn_shared_rows()
        for at, (form, variable) in enumerate(self._gradients):
            gradient: Any = found.sums.pop(0) if form is tf.Tensor else None
            if form is tf.IndexedSlices:
                values, indices = found.rows.pop(0), found.rows.pop(0)
                if at in shared:
                    values = tf.reduce_sum(tf.reshape(values, [count, -1, *variable.shape[1:]]), 0)
                    indices = tf.reshape(indices, [count, -1])[0]
                gradient = tf.IndexedSlices(values, indices, tf.constant(list(variable.shape)))
            pairs.append((gradient, variable))
        return pairs

    def _yield_outputs(self, outputs: Any, found: Yield) -> None:
        self._outputs = outputs
        tensors = [each for each in tf.nest.flatten(outputs) if each is not None]
        masks = [None if self._kind == "predict" else terms.mask_of(each) for each in tensors]
        self._masked = [mask is not None for mask in masks]
        found.rows.extend(tensors + [mask for mask in masks if mask is not None])

    def _whole_outputs(self, found: Yield) -> Any:
        tensors, masks = found.rows[: len(self._masked)], found.rows[len(self._masked) :]
        for tensor, masked in zip(tensors, self._masked):
            if masked:
                tensor._keras_mask = masks.pop(0)
        leaves = [None if each is None else tensors.pop(0) for each in tf.nest.flatten(self._outputs)]
        return tf.nest.pack_sequence_as(self._outputs, leaves)


def _batch_norms(model: Any) -> List[Any]:
    return [
        layer
        for layer in refusals.layers_of(model)
        if any("BatchNormalization" in each.__name__ for each in type(layer).__mro__) and layer.trainable
    ]


def _has_own_metrics(keras: Keras, model: Any) -> bool:
    """Keras's metrics add up over slices. A user's may not, so they get the whole batch's outputs."""
    if refusals.overrides(keras, model, "compute_metrics"):
        return True
    compiled = model._compile_metrics if keras.is_3 else model.compiled_metrics
    given = [getattr(compiled, name, None) for name in ("_user_metrics", "_user_weighted_metrics")]
    for metric in tf.nest.flatten(given):
        if metric is None or isinstance(metric, str):
            continue
        source = getattr(metric, "_fn", metric)
        # A loss that serves as a metric reduces each batch to one number.
        if not keras.owns(source) or isinstance(source, keras.module("losses").Loss):
            return True
    return False
