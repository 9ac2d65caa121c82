"""A call of a model that does not train, a piece at a time. Its caller gets the joined outputs."""

import functools
import threading
import weakref
from typing import Any, Callable, Dict, List, Sequence

from .. import journal
from ..chosen import Step
from ..library import Keras, tf
from . import probe, refusals, terms
from .batches import Batch
from .loop import Loop, Yield
from .outputs import Outputs
from .refusals import Declined


class _Depth(threading.local):
    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: Any) -> None:
        self.depth -= 1


inner = _Depth()  # inside it, no call of a model is the outermost one
_LEARNED: "weakref.WeakKeyDictionary[Any, Dict[Any, probe.Learned]]" = weakref.WeakKeyDictionary()


def run(keras: Keras, model: Any, whole: Any, args: Sequence[Any], kwargs: Dict[str, Any], step: Step) -> Any:
    choice = step.choice
    if choice.slices <= 1:
        return whole(*args, **kwargs)
    try:
        call = _Pieces(keras, model, whole, (args, kwargs), step)
    except tf.errors.ResourceExhaustedError:
        journal.declined(choice.name, step.kind, "even one or two examples do not fit")
        raise
    except Exception as error:
        refusals.decline(choice.name, step.kind, error)
        return whole(*args, **kwargs)
    found = call.findings
    journal.applied(
        choice.name, step.kind, choice.value, found.fidelity, found.remarks, call.batch.known_size
    )
    return call.run(functools.partial(journal.declined, choice.name, step.kind, refusals.NO_COMMON_AXIS))


class _Pieces:
    """Making one may raise, and changes nothing."""

    def __init__(self, keras: Keras, model: Any, whole: Any, arguments: Any, step: Step) -> None:
        refusals.check_model(keras, model, step.kind)
        self._keras, self._model, self._whole, self._arguments = keras, model, whole, arguments
        self._with_logits = step.kind != "predict"
        leaves = tf.nest.flatten(arguments)
        self._places = [at for at, each in enumerate(leaves) if getattr(each, "shape", ()) != ()]
        if any(terms.mask_of(leaves[at]) is not None for at in self._places):
            raise Declined("its inputs carry a mask")
        self.batch = batch = Batch(([leaves[at] for at in self._places],), step.real)
        probe.build(model, batch, self._call)
        others = [each for at, each in enumerate(leaves) if at not in self._places]
        key = (batch.forms, tuple(each for each in others if isinstance(each, (bool, str))))
        known = _LEARNED.setdefault(model, {})
        if key not in known:
            known[key] = probe.Learned(lambda: probe.examine_call(keras, model, batch, self._call))
        self.findings = known[key].keeping(step.choice.least)
        self._outputs = Outputs()
        self._adders: List[Any] = []  # the layer that added each term of the loss
        self._loop = Loop(batch, step.choice.slices, self._visit)

    def _call(self, tensors: List[Any]) -> Any:
        leaves = tf.nest.flatten(self._arguments)
        for at, tensor in zip(self._places, tensors):
            leaves[at] = tensor
        args, kwargs = tf.nest.pack_sequence_as(self._arguments, leaves)
        return self._whole(*args, **kwargs)

    def _visit(self, tensors: List[Any], share: Any, _common: List[Any]) -> Yield:
        added: List[Any] = []
        with terms.intercepted(self._keras, terms.LossCall.value, lambda *term: added.append(term)):
            outputs = self._call(tensors)
        self._adders = [layer for layer, _ in added]
        rules = self.findings.rules.added
        if len(added) != len(rules):
            raise Declined("the terms of its loss change from batch to batch")
        sums = [
            tf.reduce_sum(value) * tf.cast(share if rule == terms.MEAN else 1, value.dtype)
            for (_, value), rule in zip(added, rules)
        ]
        return Yield(sums, self._outputs.rows_of(outputs, self._with_logits))

    def run(self, on_mismatch: Callable[[], None]) -> Any:
        found, _ = self._loop.run([], on_mismatch)
        for layer, term in zip(self._adders, found.sums):
            if self._keras.is_3:
                self._keras.layer_class.add_loss(layer, term)  # a functional model's own refuses
            else:
                layer._eager_losses.append(term)  # `add_loss` would take it for part of the model
        return self._outputs.joined(found.rows)
