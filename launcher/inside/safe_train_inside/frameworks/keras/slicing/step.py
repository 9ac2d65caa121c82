"""Keras's own train or test step, a slice at a time, with one update at the end."""

import contextlib
import weakref
from typing import Any, Callable, Dict, List, Set, Tuple

from ..chosen import Step
from ..library import Keras, overrides, tf
from ..shadows import shadowed
from . import passes, probe, refusals, terms
from .batches import Batch
from .loop import Loop, Yield
from .outputs import Outputs
from .refusals import Declined

_BATCH_NORM = ("changed", "BatchNormalization saw one slice of each batch at a time")
_LEARNED: "weakref.WeakKeyDictionary[Any, Dict[Any, probe.Learned]]" = weakref.WeakKeyDictionary()


class SplitStep:
    """Making one may raise, and changes nothing. `run` does the step."""

    def __init__(self, keras: Keras, step: Step, data: Any) -> None:
        model, kind, slices = step.model, step.kind, step.choice.slices
        refusals.check_step(keras, model, kind)
        refusals.check_model(keras, model, kind)
        self._keras, self._model, self._kind, self._data = keras, model, kind, data
        self.batch = batch = Batch(data, step.real)
        probe.build(model, batch, lambda tensors: model.predict_step(batch.holding(tensors)))
        self._norms = refusals.batch_norms(model) if kind == "train" else []
        known = [_BATCH_NORM] * bool(self._norms)
        probe.check_fidelity(known, step.choice.least)
        self._learned = self._learn()
        findings = self._learned.keeping(step.choice.least if kind == "train" else "exact")
        self._findings = findings = findings._replace(caveats=known + findings.caveats)
        self._rules, self.fidelity, self.remarks = findings.rules, findings.fidelity, findings.remarks
        fewest = refusals.fewest_rows(model, kind)
        self._slices = min(slices, max((batch.known_size or slices * fewest) // fewest, 1))
        self._outputs = Outputs() if _has_own_metrics(keras, model) else None
        self._gradients: List[Tuple[Any, Any]] = []  # their forms, which the first slice shows
        if kind == "train" and keras.is_3 and not model.optimizer.built:
            # An unbuilt LossScaleOptimizer would put its first scale into the graph for good.
            with tf.init_scope():
                model.optimizer.build(model.trainable_weights)
        counted = self._rules.compiled.count(terms.COUNTED)
        self._counting = Loop(batch, slices, self._count, 0, fewest) if counted else None
        self._loop = Loop(batch, slices, self._visit, counted, fewest)
        if not tf.executing_eagerly():
            self._learn_shared_rows()

    def _learn(self) -> probe.Learned:
        keras, model, kind = self._keras, self._model, self._kind
        loss = getattr(model, "_compile_loss" if keras.is_3 else "compiled_loss", None)
        key = (kind, loss, self.batch.forms, tuple(map(id, model.trainable_weights)))
        known = _LEARNED.setdefault(model, {})
        if key not in known:
            has_norms = bool(self._norms)
            known[key] = probe.Learned(lambda: probe.examine_step(keras, model, kind, self.batch, has_norms))
        return known[key]

    def _learn_shared_rows(self) -> Set[int]:
        learned = self._learned
        if learned.shared_rows is None and any(form is tf.IndexedSlices for form, _ in self._gradients):
            learned.shared_rows = probe.shared_rows(
                self._keras, self._model, self.batch, self._findings.example
            )
        return learned.shared_rows or set()

    def run(self, on_mismatch: Callable[[], None]) -> Any:
        divisors = self._counting.run([], on_mismatch)[0].sums if self._counting else []
        found, count = self._loop.run(divisors, on_mismatch)
        if self._gradients:
            self._model.optimizer.apply_gradients(self._whole_gradients(found, count))
        if self._outputs is None:
            return passes.results(self._model)
        return passes.measure_whole(self._model, self._data, self._outputs.joined(found.rows))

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
        gradients: List[Tuple[Any, Any]] = []
        with contextlib.ExitStack() as stack:
            stack.enter_context(terms.weighed(keras, self._rules, share, divisors))
            stack.enter_context(passes.losses_tracked(keras, model, share))
            outputs = stack.enter_context(passes.outputs_caught(model, measure=self._outputs is None))
            if self._kind == "train":
                gradients = stack.enter_context(passes.gradients_caught(keras, model.optimizer, share))
            for norm in self._norms:
                # Its averages move once for each slice, and should forget no faster for that.
                stack.enter_context(shadowed(norm, "momentum", norm.momentum ** (1 / self._slices)))
            passes.unsplit(keras, model, self._kind, data)
        self._yield_gradients(gradients, found)
        if self._outputs is not None:
            found.rows.extend(self._outputs.rows_of(outputs[0]))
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


def _has_own_metrics(keras: Keras, model: Any) -> bool:
    """Keras's metrics add up over slices. A user's may not, so they get the whole batch's outputs."""
    if overrides(keras, model, "compute_metrics"):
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
