"""Made-up examples to try a model on. Reading real ones would disturb the job's data pipeline."""

import contextlib
from typing import Any, Iterator, List, Optional, Sequence, Tuple

from ..library import np, tf
from .batches import Batch
from .tracing import outside_the_graph

# For an axis of unknown length, in the order in which they are tried.
_LENGTHS = (32, 8, 128, 3)

Example = List[Any]


def pairs(batch: Batch) -> Iterator[Tuple[Example, Example]]:
    """Pairs of unlike examples, in each shape that might suit."""
    tried = []
    for length in _LENGTHS:
        seen = [*batch.seen_shapes, *[()] * len(batch.tensors)]
        shapes = [_shape(tensor.shape, hint, length) for tensor, hint in zip(batch.tensors, seen)]
        if shapes not in tried:
            tried.append(shapes)
            yield _example(batch, shapes, 0), _example(batch, shapes, 1)


def _shape(static: Sequence[Optional[int]], seen: Sequence[int], length: int) -> List[int]:
    guesses = seen if len(seen) == len(static) else [length] * len(static)
    return [1, *(guess if size is None else size for size, guess in zip(static[1:], guesses[1:]))]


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
    """Runs its block eagerly, and then puts back the model's weights, random state and metrics."""
    with outside_the_graph():
        variables = [*model.variables, *(each for metric in model.metrics for each in metric.variables)]
        saved = [(variable, np.array(variable.numpy())) for variable in variables]
        try:
            yield
        finally:
            model.reset_metrics()  # for those that were made meanwhile
            for variable, value in saved:
                variable.assign(value)
