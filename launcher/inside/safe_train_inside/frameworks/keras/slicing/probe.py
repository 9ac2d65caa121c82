"""Tries a model on two examples, apart and together, to learn how its batch may be split.

Nothing else can tell whether a user's own loss is a mean or a sum, or whether a layer mixes examples.
"""

import contextlib
import functools
import math
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

from ....protocol import keeps
from ..journal import worst
from ..library import Keras, overrides, tf
from ..shadows import shadowed
from . import conduct, passes, samples, terms
from .batches import Batch
from .refusals import Declined, brief
from .samples import Example, joined
from .terms import COUNTED, MEAN, SUM, LossCall, Rules
from .tracing import outside_the_graph, traced

# Relative. Rounding stays below the first; a term that misses the second is neither a mean nor a sum.
_EXACT, _ROUGH = 2e-3, 0.2
_SAME_OUTPUTS = 2e-5  # the rounding in a loss alone
_MORE_EXAMPLES = 12
_RANDOM = ("equivalent", "Random layers drew other numbers, as with another seed")
_UNSURE = (
    "unverified",
    "The model draws random numbers, which hides whether it mixes the examples of a batch",
)

Caveat = Tuple[str, str]  # a fidelity, and why


class Findings(NamedTuple):
    rules: Rules
    caveats: List[Caveat]
    example: Example

    @property
    def fidelity(self) -> str:
        return worst("exact", *(fidelity for fidelity, _ in self.caveats))

    @property
    def remarks(self) -> List[str]:
        ends = {"changed": ", so the result differs from an unsplit run's."}
        return list(dict.fromkeys(why + ends.get(fidelity, ".") for fidelity, why in self.caveats))


class Learned:
    """What trying a model showed. It holds until the model is compiled or frozen anew."""

    def __init__(self, examine: Callable[[], Findings]) -> None:
        self.shared_rows: Optional[Set[int]] = None
        self._refusal = ""
        try:
            self._findings = examine()
        except Declined as reason:
            self._refusal = str(reason)

    def keeping(self, least: str) -> Findings:
        if self._refusal:
            raise Declined(self._refusal)
        check_fidelity(self._findings.caveats, least)
        return self._findings


def check_fidelity(caveats: Sequence[Caveat], least: str) -> None:
    for fidelity, why in caveats:
        if not keeps(fidelity, least):
            raise Declined(f"in slices the run would be {fidelity}, and not {least} ({why})")


class _Unclear(Declined):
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


def build(model: Any, batch: Batch, call: Callable[[List[Any]], Any]) -> None:
    """Builds it with the real batch's shapes, which Keras may keep in the model."""

    def discarding(tensors: List[Any]) -> None:
        call(tensors)

    if not model.built or not all(layer.built for layer in model.layers):
        # A model that needs eager execution cannot be traced, but builds itself when it is first tried.
        tolerated = (Exception,) if tf.executing_eagerly() else ()
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in batch.tensors]
        with contextlib.suppress(*tolerated), outside_the_graph():
            traced(discarding, specs)
        if not model.built:
            raise Declined("the model is not built, and cannot be built without running it")


def examine_call(keras: Keras, model: Any, batch: Batch, call: Callable[[Example], Any]) -> Findings:
    """Of a call that does not train. Raises Declined. Leaves the model as it was."""

    def judge(a: Example, b: Example) -> Findings:
        caveats = _at_rest(model, call, a, b)
        trials = _trials(lambda example: _try(keras, lambda _: call(example)), a, b)
        return Findings(Rules(added=_rules(trials, "added", caveats)), caveats, a)

    with samples.without_trace(model):
        return _by_pairs(batch, judge)


def examine_step(keras: Keras, model: Any, kind: str, batch: Batch, has_norms: bool) -> Findings:
    """Of one of Keras's own steps, likewise. BatchNormalization is known to mix examples as it trains."""
    try_step = functools.partial(_try_step, keras, model, batch)

    def call(training: bool, example: Example) -> Any:
        data = batch.holding(example)
        return model(data[0] if isinstance(data, (tuple, list)) else data, training=training)

    def judge(a: Example, b: Example) -> Findings:
        caveats = _at_rest(model, functools.partial(call, False), a, b)
        if kind == "train" and not has_norms:
            caveats += _in_training(keras, model, conduct.observe(model, functools.partial(call, True), a, b))
        trials = _trials(try_step, a, b)
        if any(term.rule is None for term in trials["ab"].compiled):
            # A slice may lack what a whole batch never does, such as one positive label.
            targets = range(batch.first_target, batch.first_weight)
            trials["blank"] = try_step(
                [tf.zeros_like(each) if at in targets else each for at, each in enumerate(a)]
            )
        rules = Rules(_rules(trials, "compiled", caveats), _rules(trials, "added", caveats))
        if trials["ab"].total and {*rules.compiled, *rules.added, *_rules(trials, "total", caveats)} != {
            MEAN
        }:
            raise Declined("its own compute_loss is not a plain mean over the examples")
        own.update(at for at, each in enumerate(trials["ab"].calls) if not _is_built_in(each))
        caveats += _coupled_losses([trials["a"], trials["b"]], own)
        return Findings(rules, caveats, a)

    own: Set[int] = set()
    with samples.without_trace(model):
        findings = _by_pairs(batch, judge)
        # Two examples cannot show every coupling, such as a search for the hardest negative.
        more = samples.real(batch, _MORE_EXAMPLES) if own else []
        findings.caveats.extend(_coupled_losses([try_step(each) for each in more], own))
    return findings


def _by_pairs(batch: Batch, judge: Callable[[Example, Example], Findings]) -> Findings:
    """Real examples may be too alike to show anything, and a model may reject made-up ones."""
    real = samples.real(batch, 2)
    found: List[Findings] = []
    failure = ""
    for pairs in ([(real[0], real[-1])] if real else [], samples.made_up(batch)):
        for a, b in pairs:
            try:
                found.append(judge(a, b))
                break
            except _Unclear as reason:
                failure = failure or str(reason)
            except (Declined, tf.errors.ResourceExhaustedError):
                raise
            except Exception as error:
                failure = failure or f"it failed on a batch of two examples ({brief(error)})"
    if not found:
        raise Declined(failure)
    if found[0].rules != found[-1].rules:
        raise Declined("its loss could not be shown to be a mean or a sum over the examples")
    return found[0]._replace(caveats=[caveat for each in found for caveat in each.caveats])


def _at_rest(model: Any, call: Callable[[Example], Any], a: Example, b: Example) -> List[Caveat]:
    seen = conduct.observe(model, call, a, b)
    if seen.mixes:
        raise Declined("the output for one example depends on the others in its batch")
    return [*_kept(seen), *([_RANDOM if seen.repeats else _UNSURE] if seen.draws else [])]


def _in_training(keras: Keras, model: Any, seen: conduct.Conduct) -> List[Caveat]:
    caveats = [*_kept(seen), *([_RANDOM] if seen.draws else [])]
    if seen.mixes:
        caveats.append(("changed", "The model mixes the examples of a batch, and saw one slice at a time"))
    if not seen.repeats and conduct.may_differ_in_training(keras, model):
        caveats.append(_UNSURE)
    return caveats


def _kept(seen: conduct.Conduct) -> List[Caveat]:
    return [("changed", f"The variable {seen.keeps} was updated once for each slice")] if seen.keeps else []


def _trials(attempt: Callable[[Example], _Trial], a: Example, b: Example) -> Dict[str, _Trial]:
    first = attempt(joined(a, b))
    if not (first.compiled or first.added or first.total):
        return {"ab": first, "a": first, "b": first}
    others = {"again": joined(a, b), "aa": joined(a, a), "bb": joined(b, b), "a": a, "b": b}
    return {"ab": first, **{name: attempt(example) for name, example in others.items()}}


def _try(keras: Keras, run: Callable[[_Trial], Any]) -> _Trial:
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


def _try_step(keras: Keras, model: Any, batch: Batch, example: Example) -> _Trial:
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

    return _try(keras, run)


def _name(call: LossCall) -> str:
    return f"the loss {call.loss.name or type(call.loss).__name__}"


def _coupled(name: str) -> Caveat:
    return (
        "changed",
        f"{name[0].upper()}{name[1:]} couples the examples of a batch, and saw one slice at a time",
    )


def _coupled_losses(trials: Sequence[_Trial], places: Set[int]) -> List[Caveat]:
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


def _is_built_in(call: LossCall) -> bool:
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
    if _is_built_in(call):
        return SUM if loss.reduction == "sum" else MEAN
    return None


def _rules(trials: Dict[str, _Trial], group: str, caveats: List[Caveat]) -> List[str]:
    found = {name: getattr(trial, group) for name, trial in trials.items()}
    if len({len(each) for each in found.values()}) > 1:
        raise Declined("the terms of its loss change from batch to batch")
    return [
        term.rule or _rule(term.name, {name: each[at].value for name, each in found.items()}, caveats)
        for at, term in enumerate(found["ab"])
    ]


def _rule(name: str, values: Dict[str, float], caveats: List[Caveat]) -> str:
    if not all(map(math.isfinite, values.values())):
        raise _Unclear(f"{name} may not be finite on a small slice")
    a, b, ab = values["a"], values["b"], values["ab"]
    singles, doubles = abs(a) + abs(b), abs(values["aa"]) + abs(values["bb"])
    for rule, factor in ((MEAN, 1), (SUM, 2)):
        if singles and _near(doubles, singles * factor, _ROUGH):
            if not _near(ab, values["again"], _EXACT / 100):
                caveats.append(("unverified", f"Random numbers hide whether {name} couples the examples"))
            elif not (_near(doubles, singles * factor, _EXACT) and _near(ab, (a + b) * factor / 2, _EXACT)):
                caveats.append(_coupled(name))
            return rule
    failure = Declined if singles or doubles or ab else _Unclear
    raise failure(f"{name} could not be shown to be a mean or a sum over the examples")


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
