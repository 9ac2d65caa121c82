"""Tries a model on two examples, apart and together, to learn how its batch may be split.

Nothing else can tell whether a user's own loss is a mean or a sum, or whether a layer mixes examples.
"""

import contextlib
import functools
from typing import Any, Callable, List, NamedTuple, Optional, Sequence, Set

from ....protocol import keeps
from ..journal import worst
from ..library import Keras, tf
from . import conduct, losses, passes, samples
from .batches import Batch
from .losses import Caveat
from .refusals import Declined, brief
from .samples import Example, joined
from .terms import MEAN, Rules
from .tracing import outside_the_graph, traced

_MORE_EXAMPLES = 12
_RANDOM = ("equivalent", "Random layers drew other numbers, as with another seed")
_UNSURE = (
    "unverified",
    "The model draws random numbers, which hides whether it mixes the examples of a batch",
)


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
        trials = losses.on_pair(lambda example: losses.run_once(keras, lambda _: call(example)), a, b)
        return Findings(Rules(added=losses.rules_of(trials, "added", caveats)), caveats, a)

    with samples.without_trace(model):
        return _by_pairs(batch, judge)


def examine_step(keras: Keras, model: Any, kind: str, batch: Batch, has_norms: bool) -> Findings:
    """Of one of Keras's own steps, likewise. BatchNormalization is known to mix examples as it trains."""
    try_step = functools.partial(losses.run_step, keras, model, batch)

    def call(training: bool, example: Example) -> Any:
        data = batch.holding(example)
        return model(data[0] if isinstance(data, (tuple, list)) else data, training=training)

    def judge(a: Example, b: Example) -> Findings:
        caveats = _at_rest(model, functools.partial(call, False), a, b)
        if kind == "train" and not has_norms:
            caveats += _in_training(keras, model, conduct.observe(model, functools.partial(call, True), a, b))
        trials = losses.on_pair(try_step, a, b)
        if any(term.rule is None for term in trials["ab"].compiled):
            # A slice may lack what a whole batch never does, such as one positive label.
            targets = range(batch.first_target, batch.first_weight)
            trials["blank"] = try_step(
                [tf.zeros_like(each) if at in targets else each for at, each in enumerate(a)]
            )
        rules = Rules(losses.rules_of(trials, "compiled", caveats), losses.rules_of(trials, "added", caveats))
        if trials["ab"].total and {
            *rules.compiled,
            *rules.added,
            *losses.rules_of(trials, "total", caveats),
        } != {MEAN}:
            raise Declined("its own compute_loss is not a plain mean over the examples")
        own.update(at for at, each in enumerate(trials["ab"].calls) if not losses.is_built_in(each))
        caveats += losses.coupled_losses([trials["a"], trials["b"]], own)
        return Findings(rules, caveats, a)

    own: Set[int] = set()
    with samples.without_trace(model):
        findings = _by_pairs(batch, judge)
        # Two examples cannot show every coupling, such as a search for the hardest negative.
        more = samples.real(batch, _MORE_EXAMPLES) if own else []
        findings.caveats.extend(losses.coupled_losses([try_step(each) for each in more], own))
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
            except losses.Unclear as reason:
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
    with samples.without_trace(model), passes.metrics_paused(model):
        counts = zip(count(example), count(joined(example, example)))
        return {at for at, (one, two) in enumerate(counts) if 0 < int(one) == int(two)}
