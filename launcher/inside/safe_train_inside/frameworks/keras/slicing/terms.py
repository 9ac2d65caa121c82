"""The terms of a model's loss, and how each slice's value of them counts toward the batch's.

A slice reports an estimate of the whole batch's loss, such that the estimates' mean, weighted by the slices'
shares, is exact. A mean over examples is that already. A sum must be scaled up. A mean over what a mask or
the sample weights leave needs the whole batch's count.
"""

import contextlib
from typing import Any, Callable, Iterator, List, NamedTuple, Optional, Sequence

from ..library import Keras, tf
from ..shadows import shadowed
from .refusals import Declined

MEAN, SUM, COUNTED = "mean", "sum", "counted"


class Rules(NamedTuple):
    compiled: Sequence[str] = ()  # one for each call of a loss given to `compile`
    added: Sequence[str] = ()  # one for each tensor given to `add_loss`, activity regularisers' included


class Parts(NamedTuple):
    """A loss before Keras divides it."""

    total: Any
    divisor: Optional[Any]  # None if it goes by the number of examples alone
    per_example: bool


class LossCall(NamedTuple):
    keras: Keras
    loss: Any
    method: Any
    y_true: Any
    y_pred: Any
    weights: Any

    def value(self) -> Any:
        return self.method(self.loss, self.y_true, self.y_pred, self.weights)

    def parts(self) -> Parts:
        seen = []

        def call(y_true: Any, y_pred: Any) -> Any:
            seen.append(self.loss.call(y_true, y_pred))
            return seen[0]

        summing = object.__new__(type(self.loss))  # Keras 3 would copy it by saving it
        vars(summing).update(vars(self.loss), reduction="sum", call=call)
        total = self.method(summing, self.y_true, self.y_pred, self.weights)
        values = tf.convert_to_tensor(seen[0])
        if values.shape.rank == 0:
            return Parts(total, None, False)
        return Parts(total, self._divisor(values, mask_of(seen[0])), True)

    def _divisor(self, values: Any, own_mask: Any) -> Optional[Any]:
        masks = [tf.cast(mask, tf.float64) for mask in (mask_of(self.y_pred), own_mask) if mask is not None]
        if self.loss.reduction == "mean_with_sample_weight":
            weights = [] if self.weights is None else [tf.cast(self.weights, tf.float64)]
            return tf.reduce_sum(_product(masks + weights)) if masks or weights else None
        if not masks or self.loss.reduction == "sum":
            return None
        # Before TensorFlow 2.10 the masked values counted too.
        if not (self.keras.is_3 or hasattr(self.keras.module("utils.losses_utils"), "apply_valid_mask")):
            return None
        mask = _product(masks)
        return tf.reduce_sum(mask) * tf.maximum(tf.size(values) / tf.maximum(tf.size(mask), 1), 1)


def mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def _product(factors: List[Any]) -> Any:
    rank = max(factor.shape.rank for factor in factors)
    product = 1
    for factor in factors:
        product = product * factor[(..., *[None] * (rank - factor.shape.rank))]
    return product


@contextlib.contextmanager
def intercepted(
    keras: Keras, on_loss: Callable[[LossCall], Any], on_added: Callable[[Any, Any], Any]
) -> Iterator[None]:
    """What the callbacks return stands in for each term. `on_added` takes the layer and the tensor.

    It returns None to leave the term out.
    """
    inside: List[Any] = []

    def spy_on_loss(method: Any) -> Any:
        def call(loss: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
            if inside:  # one loss may be made of others
                return method(loss, y_true, y_pred, sample_weight)
            inside.append(loss)
            try:
                return on_loss(LossCall(keras, loss, method, y_true, y_pred, sample_weight))
            finally:
                inside.pop()

        return call

    def add_loss(layer: Any, losses: Any, *args: Any, **kwargs: Any) -> Any:
        each = [on_added(layer, loss) if tf.is_tensor(loss) else loss for loss in tf.nest.flatten(losses)]
        return add(layer, [loss for loss in each if loss is not None], *args, **kwargs)

    def spy_on_layer(layer: Any, *args: Any, **kwargs: Any) -> Any:
        """A loss object that a layer calls is that layer's affair."""
        inside.append(layer)
        try:
            return call_layer(layer, *args, **kwargs)
        finally:
            inside.pop()

    layer_class = keras.layer_class
    add, call_layer = layer_class.add_loss, layer_class.__call__
    with contextlib.ExitStack() as stack:
        for owner, name, spy in [
            (layer_class, "add_loss", add_loss),
            (layer_class, "__call__", spy_on_layer),
            *((each, "__call__", spy_on_loss(each.__call__)) for each in _loss_classes(keras)),
        ]:
            vars(spy)["autograph_info__"] = None
            stack.enter_context(shadowed(owner, name, spy))
        yield


def _loss_classes(keras: Keras) -> List[Any]:
    classes = [keras.module("losses").Loss]
    for each in classes:
        classes.extend(child for child in each.__subclasses__() if child not in classes)
    return [each for each in classes if "__call__" in vars(each) and each.__name__ != "CompileLoss"]


@contextlib.contextmanager
def weighed(keras: Keras, rules: Rules, share: Any, divisors: List[Any]) -> Iterator[None]:
    """Turns each term into its estimate. `divisors` has the whole batch's, for each COUNTED term."""
    compiled, added, counts = list(rules.compiled), list(rules.added), list(divisors)
    inverse = tf.math.divide_no_nan(
        tf.ones_like(share), share
    )  # a replica's part of a last batch may be empty
    # Keras 3 divides a mean among the replicas inside the loss, and tf.keras 2 outside it.
    replicas = tf.distribute.get_strategy().num_replicas_in_sync if keras.is_3 else 1
    changed = Declined("its loss has other terms in training than in testing")

    def next_rule(rest: List[str]) -> str:
        if not rest:
            raise changed
        return rest.pop(0)

    def scaled(value: Any, rule: str) -> Any:
        return value * tf.cast(inverse, value.dtype) if rule == SUM else value

    def on_loss(call: LossCall) -> Any:
        rule = next_rule(compiled)
        if rule != COUNTED:
            return scaled(call.value(), rule)
        total = call.parts().total
        return total * tf.cast(tf.math.divide_no_nan(inverse / replicas, counts.pop(0)), total.dtype)

    with intercepted(keras, on_loss, lambda _, value: scaled(value, next_rule(added))):
        yield
    if compiled or added:
        raise changed
