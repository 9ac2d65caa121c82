"""Makes a graph's operations run one at a time, in the order in which they are added.

Left to itself, TensorFlow starts whatever is ready, and holds more at once than that order needs. After a
refusal it also goes on with every operation that it still can, and waits ten seconds for the memory of each.
"""

import collections
from typing import Any, Dict, List, Sequence

from ..library import tf
from .program import SHAPE_ONLY, Make, Node

_TINY = 64


class Turns:
    def __init__(self, nodes: Sequence[Node], make: Make) -> None:
        self._make = make
        self._last_readers = {value: node for node in nodes for value in node.inputs}
        self._late: Dict[Node, List[Any]] = collections.defaultdict(list)  # waited for with each node
        # By device. If one waited for another in this way, the two would never meet for their all-reduce.
        self.latest: Dict[str, List[Any]] = collections.defaultdict(list)

    def make(self, node: Node, inputs: List[Any]) -> Sequence[Any]:
        if node.type == "BiasAddGrad":
            # oneDNN fuses it with another reader of its input, and an order between them would be a cycle.
            outputs = self._make(node, inputs)
            self._late[self._last_readers[node.inputs[0]]] += outputs
        elif _is_free(node):
            outputs = self._make(node, inputs)
        else:
            with tf.control_dependencies(self.latest[node.device]):
                outputs = self._make(node, inputs)
            self.latest[node.device] = list(outputs[:1])
        self.latest[node.device] += self._late.pop(node, ())
        return outputs


def _is_free(node: Node) -> bool:
    """Sizes and single numbers take no memory, and TensorFlow may work them out beforehand."""
    if node.type in SHAPE_ONLY or node.type == "ReadVariableOp" or not (node.inputs and node.outputs):
        return True
    return all(each.shape is not None and each.bytes <= _TINY for each in [*node.inputs, *node.outputs])
