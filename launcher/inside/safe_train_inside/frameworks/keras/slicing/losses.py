"""Tells from a few examples whether each term of a loss is a mean or a sum, and whether it couples them."""

import contextlib
import math
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

from ..library import Keras, overrides, tf
from ..shadows import shadowed
from . import passes, terms
from .batches import Batch
from .refusals import Declined
from .samples import Example, joined
from .terms import COUNTED, MEAN, SUM, LossCall

# Relative. Rounding stays below the first; a term that misses the second is neither a mean nor a sum.
_EXACT, _ROUGH = 2e-3, 0.2
_SAME_OUTPUTS = 2e-5  # the rounding in a loss alone

Caveat = Tuple[str, str]  # a fidelity, and why


class Unclear(Declined):
    """These examples show nothing. Others may."""


class _Term(NamedTuple):
    name: str
    value: float
    rule: Optional[str]  # if it is known without trying


class _Trial(NamedTuple):
    calls: List[LossCall]
    compiled: List[_Term]
    added: List[_Term]
    total: List[_Term]  # only if the model has its own compute_loss


def on_pair(attempt: Callable[[Example], _Trial], a: Example, b: Example) -> Dict[str, _Trial]:
    first = attempt(joined(a, b))
    if not (first.compiled or first.added or first.total):
        return {"ab": first, "a": first, "b": first}
    others = {"again": joined(a, b), "aa": joined(a, a), "bb": joined(b, b), "a": a, "b": b}
    return {"ab": first, **{name: attempt(example) for name, example in others.items()}}


def run_once(keras: Keras, run: Callable[[_Trial], Any]) -> _Trial:
    trial = _Trial([], [], [], [])

    def on_loss(call: LossCall) -> Any:
        value, name = call.value(), _name(call)
        trial.calls.append(call)
        trial.compiled.append(_Term(name, _number(value, name), _known_rule(call, value, name)))
        return value

    def on_added(layer: Any, value: Any) -> Any:
        name = f"the loss that {layer.name} adds"
        trial.added.append(_Term(name, _number(tf.reduce_sum(value) if keras.is_3 else value, name), None))
        return value

    with terms.intercepted(keras, on_loss, on_added):
        run(trial)
    return trial


def run_step(keras: Keras, model: Any, batch: Batch, example: Example) -> _Trial:
    def run(trial: _Trial) -> None:
        def compute_loss(*args: Any, **kwargs: Any) -> Any:
            value, name = own_loss(*args, **kwargs), "the model's compute_loss"
            trial.total.append(_Term(name, _number(value, name), None))
            return value

        with contextlib.ExitStack() as stack:
            if hasattr(keras.Model, "compute_loss") and overrides(keras, model, "compute_loss"):
                own_loss = model.compute_loss
                stack.enter_context(shadowed(model, "compute_loss", compute_loss))
            stack.enter_context(passes.outputs_caught(model, measure=False))
            stack.enter_context(passes.metrics_paused(model))
            passes.unsplit(keras, model, "test", batch.holding(example))

    return run_once(keras, run)


def _name(call: LossCall) -> str:
    return f"the loss {call.loss.name or type(call.loss).__name__}"


def _coupled(name: str) -> Caveat:
    return (
        "changed",
        f"{name[0].upper()}{name[1:]} couples the examples of a batch, and saw one slice at a time",
    )


def coupled_losses(trials: Sequence[_Trial], places: Set[int]) -> List[Caveat]:
    """Each of these losses on single examples, against the same outputs joined."""
    caveats = []
    for at in places if len(trials) > 1 else ():
        calls = [trial.calls[at] for trial in trials]
        *parts, whole = (float(_on_joined(group)) for group in [*([each] for each in calls), calls])
        tolerance = _SAME_OUTPUTS * sum(map(abs, parts)) / len(parts)
        if min(abs(whole - sum(parts) / len(parts)), abs(whole - sum(parts)) / len(parts)) > tolerance:
            caveats.append(_coupled(_name(calls[0])))
    return caveats


def _on_joined(calls: Sequence[LossCall]) -> Any:
    """Masks are left behind, since they are counted apart."""

    def join(*pieces: Any) -> Any:
        return None if pieces[0] is None else tf.identity(tf.concat(pieces, 0))

    y_true, y_pred = tf.nest.map_structure(join, *((call.y_true, call.y_pred) for call in calls))
    return calls[0]._replace(y_true=y_true, y_pred=y_pred, weights=None).value()


def is_built_in(call: LossCall) -> bool:
    """And takes each example by itself."""
    keras, loss = call.keras, call.loss
    is_own = keras.owns(type(loss)) and keras.owns(getattr(loss, "fn", type(loss)))
    return is_own and "circle" not in str(loss.name) and call.parts().per_example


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
    if is_built_in(call):
        return SUM if loss.reduction == "sum" else MEAN
    return None


def rules_of(trials: Dict[str, _Trial], group: str, caveats: List[Caveat]) -> List[str]:
    found = {name: getattr(trial, group) for name, trial in trials.items()}
    if len({len(each) for each in found.values()}) > 1:
        raise Declined("the terms of its loss change from batch to batch")
    return [
        term.rule or _rule(term.name, {name: each[at].value for name, each in found.items()}, caveats)
        for at, term in enumerate(found["ab"])
    ]


def _rule(name: str, values: Dict[str, float], caveats: List[Caveat]) -> str:
    if not all(map(math.isfinite, values.values())):
        raise Unclear(f"{name} may not be finite on a small slice")
    a, b, ab = values["a"], values["b"], values["ab"]
    singles, doubles = abs(a) + abs(b), abs(values["aa"]) + abs(values["bb"])
    for rule, factor in ((MEAN, 1), (SUM, 2)):
        if singles and _near(doubles, singles * factor, _ROUGH):
            if not _near(ab, values["again"], _EXACT / 100):
                caveats.append(("unverified", f"Random numbers hide whether {name} couples the examples"))
            elif not (_near(doubles, singles * factor, _EXACT) and _near(ab, (a + b) * factor / 2, _EXACT)):
                caveats.append(_coupled(name))
            return rule
    failure = Declined if singles or doubles or ab else Unclear
    raise failure(f"{name} could not be shown to be a mean or a sum over the examples")


def _near(one: float, other: float, tolerance: float) -> bool:
    return abs(one - other) <= tolerance * max(abs(one), abs(other))
