"""Examples to try a model on: two from its real batch, and two made-up ones that are sure to be unlike."""

import contextlib
import sys
from typing import Any, Iterator, List, Optional, Sequence, Tuple

from ..library import eager_context, np, tf
from ..state import Snapshot, handles_of, metric_variables
from .batches import Batch
from .tracing import outside_the_graph

# For an axis of unknown length, in the order in which they are tried.
_LENGTHS = (32, 8, 128, 3)

Example = List[Any]
Pair = Tuple[Example, Example]


def real(batch: Batch, most: int) -> List[Example]:
    """Spread over the batch. There are none unless it is known."""
    rows = int(batch.real[0].shape[0]) if batch.real else 0
    places = sorted({at * (rows - 1) // (most - 1) for at in range(most)}) if rows else []
    return [[tf.identity(each[at : at + 1]) for each in batch.real] for at in places]


def made_up(batch: Batch) -> Iterator[Pair]:
    """In each shape that might suit."""
    tried = []
    for length in _LENGTHS:
        shapes = [_shape(tensor.shape, length) for tensor in batch.real or batch.tensors]
        if shapes not in tried:
            tried.append(shapes)
            yield _example(batch, shapes, 0), _example(batch, shapes, 1)


def _shape(static: Sequence[Optional[int]], length: int) -> List[int]:
    return [1, *(length if size is None else size for size in static[1:])]


def _example(batch: Batch, shapes: List[List[int]], which: int) -> Example:
    """Whole numbers are 0 and 1, which suit any label, index or mask. The second example has more ones."""
    random = np.random.RandomState(which)
    example = []
    for number, (tensor, shape) in enumerate(zip(batch.tensors, shapes)):
        values = random.uniform(size=shape)
        if tensor.dtype == tf.string:
            example.append(tf.fill(shape, ["1", "2"][which]))
            continue
        if number >= batch.first_weight:
            values = values / 2 + 0.5 + which
        elif number < batch.first_target and tensor.dtype.is_floating:
            values = values * (1 + which / 2)
        else:
            values = values < (0.25, 0.75)[which]
            values.flat[:1], values.flat[-1:] = True, which
        example.append(tf.cast(values, tensor.dtype))
    return example


def joined(*examples: Example) -> Example:
    return [tf.concat(tensors, 0) for tensors in zip(*examples)]


@contextlib.contextmanager
def without_trace(model: Any) -> Iterator[None]:
    """Runs its block eagerly, as if on one device. Then it puts back statistics, random state and metrics."""
    with outside_the_graph(), _without_strategy():
        saved = Snapshot(
            handles_of([*model.non_trainable_variables, *metric_variables(model), *_shared_seeds()])
        )
        generator = getattr(eager_context(), "_rng", None)
        draws = generator and generator.getstate()
        try:
            yield
        finally:
            for handle in handles_of(metric_variables(model)):
                if not saved.has(handle):  # it was made meanwhile
                    model.reset_metrics()
                    break
            saved.restore()
            if generator:
                generator.setstate(draws)


def _shared_seeds() -> List[Any]:
    """The state of the generators that belong to no layer."""
    keras = sys.modules.get("keras.src.backend.common.global_state")
    generators = [
        keras and keras.get_global_attribute("global_seed_generator"),
        getattr(sys.modules.get("tensorflow.python.ops.stateful_random_ops"), "global_generator", None),
    ]
    return [each.state for each in generators if each is not None]


@contextlib.contextmanager
def _without_strategy() -> Iterator[None]:
    stack = tf.compat.v1.get_default_graph()._distribution_strategy_stack
    entered = stack[:]
    del stack[:]
    try:
        yield
    finally:
        stack[:] = entered
