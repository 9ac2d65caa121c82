"""Visits the slices of a batch strictly one after another, eagerly, in a graph or under XLA."""

from typing import Any, Callable, List, NamedTuple, Optional, Sequence, Tuple

from ..library import tf, under_xla
from .batches import Batch
from .tracing import traced


class Yield(NamedTuple):
    """What a slice gives: tensors to add up over the slices, and tensors to join along their first axis."""

    sums: List[Any]
    rows: List[Any]


# Takes a slice's tensors, its share of the batch, and the values that are common to all slices.
Visit = Callable[[List[Any], Any, List[Any]], Yield]


class Loop:
    """Making one traces the visit but runs nothing. Slices differ in size by one example at most."""

    def __init__(self, batch: Batch, slices: int, visit: Visit, common: int = 0, fewest: int = 1) -> None:
        """A slice has at least `fewest` examples, if the batch has."""
        whole = batch.static_size
        slices = min(slices, max(whole // fewest, 1)) if whole else slices
        self._batch, self._slices, self._visit, self._fewest = batch, slices, visit, fewest
        if tf.executing_eagerly():
            return
        sizes: Sequence[Optional[int]] = [size for _, size in _groups(whole, slices)] if whole else [None]
        number = tf.TensorSpec([], tf.float64)
        self._graphs = {size: traced(visit, batch.specs(size), number, [number] * common) for size in sizes}
        self._form = self._graphs[sizes[0]].structured_outputs

    def run(self, common: List[Any], on_mismatch: Callable[[], None]) -> Tuple[Yield, Any]:
        """Also returns the number of slices. A batch whose tensors differ in length goes through whole."""
        whole = self._batch.static_size
        if whole and tf.executing_eagerly():
            return self._run_eagerly(whole, common), self._slices
        if whole:
            return self._run_groups(_groups(whole, self._slices), whole, True, common), self._slices
        lengths = [tf.shape(tensor)[0] for tensor in self._batch.tensors]
        size = lengths[0]
        aligned = tf.reduce_all(tf.equal(lengths, size))
        count = tf.where(aligned, tf.clip_by_value(size // self._fewest, 1, self._slices), 1)
        small, larger = size // count, size % count
        groups: List[Tuple[Any, Any]]
        if under_xla():
            # XLA needs one size for each loop. It knows these when it compiles.
            groups = [(larger, tf.minimum(small + 1, size)), (count - larger, small)]
        else:
            groups = [(count, lambda index: small + tf.cast(index < larger, tf.int32))]
            if len(lengths) > 1:
                tf.cond(aligned, lambda: True, lambda: _call_back(on_mismatch))
        return self._run_groups(groups, size, aligned, common), count

    def _run_eagerly(self, whole: int, common: List[Any]) -> Yield:
        start, sums, rows = 0, None, []
        for count, size in _groups(whole, self._slices):
            for _ in range(count):
                part = [tensor[start : start + size] for tensor in self._batch.tensors]
                found = self._visit(part, tf.constant(size / whole, tf.float64), common)
                sums = found.sums if sums is None else _added(sums, found.sums)
                rows.append(found.rows)
                start += size
        return Yield(sums or [], [tf.concat(pieces, 0) for pieces in zip(*rows)])

    def _run_groups(self, groups: Sequence[Tuple[Any, Any]], whole: Any, aligned: Any, common: Any) -> Yield:
        start = tf.constant(0)
        sums = [tf.zeros(each.shape, each.dtype) for each in self._form.sums]
        rows = []
        for count, size in groups:

            def body(index: Any, start: Any, sums: Any, arrays: Any, size: Any = size) -> Any:
                length = size(index) if callable(size) else size
                part = [_cut(tensor, start, length, aligned) for tensor in self._batch.tensors]
                share = tf.cast(length, tf.float64) / tf.cast(tf.maximum(whole, 1), tf.float64)
                found = self._graphs[size if isinstance(size, int) else None](part, share, common)
                arrays = [array.write(index, piece) for array, piece in zip(arrays, found.rows)]
                return index + 1, start + length, _added(sums, found.sums), arrays

            room = tf.maximum(count, 1)  # XLA has no empty arrays
            arrays = [tf.TensorArray(each.dtype, room, infer_shape=False) for each in self._form.rows]
            # `start` comes out of the loop before, which keeps two loops from running at once.
            _, start, sums, arrays = tf.while_loop(
                lambda index, *_, count=count: index < count,
                body,
                (tf.constant(0), start, sums, arrays),
                parallel_iterations=1,
            )
            joined = [array.concat() for array in arrays]
            if len(groups) > 1 and not isinstance(count, int):
                joined = [each[: tf.shape(each)[0] * tf.minimum(count, 1)] for each in joined]
            rows.append(joined)
        joined = [tf.concat(pieces, 0) for pieces in zip(*rows)]
        for tensor, form in zip(joined, self._form.rows):
            tensor.set_shape(tf.TensorShape([None]).concatenate(form.shape[1:]))
        return Yield(sums, joined)


def _groups(whole: int, slices: int) -> List[Tuple[int, int]]:
    """(how many, their size)"""
    count = min(whole, slices)
    small, larger = divmod(whole, count)
    return [group for group in [(larger, small + 1), (count - larger, small)] if group[0]]


def _added(sums: List[Any], more: List[Any]) -> List[Any]:
    return [total + tf.ensure_shape(each, total.shape) for total, each in zip(sums, more)]


def _cut(tensor: Any, start: Any, length: Any, aligned: Any) -> Any:
    static = length if isinstance(length, int) else None
    if static is None:
        length = tf.where(aligned, length, tf.shape(tensor)[0])
    # A gather copies, as a slice would, but XLA needs nothing of it to be constant except its length.
    part = tf.gather(tensor, start + tf.range(length))
    part.set_shape([static, *tensor.shape[1:]])
    return part


def _call_back(function: Callable[[], None]) -> bool:
    tf.py_function(function, [], [])
    return False
