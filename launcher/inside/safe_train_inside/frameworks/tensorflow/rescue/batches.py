"""A function that takes its batch from an iterator loses it when it fails. So the batch is fetched first, and
the same function gets it from an iterator of ours."""

from typing import Any, List

from ..library import tf, unconverted

FETCHES = ("IteratorGetNext", "IteratorGetNextSync", "IteratorGetNextAsOptional")


class Feed:
    """An input of a function that is an iterator, from which each run takes one batch."""

    def __init__(self, place: int, fetch: Any) -> None:
        self.place = place
        self._form = {name: fetch.get_attr(name) for name in ("output_types", "output_shapes")}
        shapes = list(map(tf.TensorShape, self._form["output_shapes"]))
        self.is_fixed = all(each.is_fully_defined() for each in shapes)
        self.varies = not all(each[1:].is_fully_defined() for each in shapes)  # in more than its examples
        self._relay: Any = None

    def fetch(self, handle: Any) -> List[Any]:
        """Nothing at the end of the data, which the function is to meet for itself."""
        with tf.device(handle.device):
            batch = tf.raw_ops.IteratorGetNextAsOptional(iterator=handle, **self._form)
            is_there = tf.raw_ops.OptionalHasValue(optional=batch)
            return list(tf.raw_ops.OptionalGetValue(optional=batch, **self._form)) if is_there else []

    def prepare(self, device: str) -> Any:
        """Returns the handle of our iterator."""
        if self._relay is None:
            with tf.device(device if "CPU" in device else "CPU:0"):
                queue = tf.queue.FIFOQueue(-1, self._form["output_types"])
                dataset = tf.data.Dataset.from_tensors(0).repeat()
                dataset = dataset.map(unconverted(lambda _: tuple(tf.nest.flatten(queue.dequeue()))))
                options = tf.data.Options()
                if hasattr(options, "autotune"):  # it would prefetch
                    options.autotune.enabled = False
                iterator = iter(dataset.with_options(options))
            self._relay = queue, iterator, tf.nest.flatten(iterator, expand_composites=True)[0]
        return self._relay[2]

    def relay(self, batch: List[Any], device: str) -> Any:
        """Returns that handle, with the batch as its next element."""
        handle = self.prepare(device)
        tf.raw_ops.QueueEnqueueV2(handle=self._relay[0].queue_ref, components=batch)
        return handle

    def forget(self) -> None:
        """After a failure, nobody knows whether the batch was taken."""
        self._relay = None


def without_last_batch(operations: List[Any]) -> List[Any]:
    """A strategy also gives its iterators to a branch, which reads them only once they have run dry."""
    asks_first = any(each.type == "IteratorGetNextAsOptional" for each in operations)
    return [each for each in operations if not (asks_first and each.type == "If")]


def feeds_of(graph: Any) -> List[Feed]:
    feeds = []
    for place, tensor in enumerate(graph.inputs):
        readers = without_last_batch(tensor.consumers()) if tensor.dtype == tf.resource else []
        if len(readers) == 1 and readers[0].type in FETCHES:
            feeds.append(Feed(place, readers[0]))
    return feeds
