"""A graph as a plain list of operations, and how to add them to another graph."""

import functools
import inspect
import itertools
import operator
import re
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Sequence, Set

from ..library import np, tf

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
SHAPE_ONLY = ("Shape", "ShapeN", "Size", "Rank")  # these read nothing of a tensor's values
READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarIsInitializedOp")
_GRADIENTS = re.compile(r"(^|/)(gradient_tape|gradients(_\d+)?)/")
XLA = "_XlaMustCompile"
_KEPT_WHOLE = (XLA, "_noinline", "api_implements")  # a function with one of these
_UNKNOWN_LENGTH = 64
_LONGEST_CONSTANT = 64


class Value:
    def __init__(self, tensor: Any, node: Any = None) -> None:
        self.node, self.dtype, self.static = node, tensor.dtype, tensor.shape
        self.shape: Any = self.static.as_list() if self.static.is_fully_defined() else None
        lengths = [0] if self.static.ndims is None else self.static.as_list()
        guesses = (_UNKNOWN_LENGTH if each is None else each for each in lengths)
        self.bytes: int = functools.reduce(operator.mul, guesses, self.dtype.size or 1)


class Node:
    def __init__(self, op: Any, inputs: List[Value], device: str) -> None:
        self.op, self.type, self.inputs, self.device = op, op.type, inputs, op.device or device
        self.outputs = [Value(each, self) for each in op.outputs]
        keeps_rows = self.type == "Reshape" or (self.type == "MatMul" and not op.get_attr("transpose_a"))
        if keeps_rows and self.outputs[0].shape is None:
            # Tensordot folds several axes into one of unknown length, for which the guess is far too small.
            self.outputs[0].bytes = max(self.outputs[0].bytes, inputs[0].bytes)
        self.attrs = {
            key: each for key, each in op.node_def.attr.items() if key not in ("_class", "_output_shapes")
        }
        if "parallel_iterations" in self.attrs:  # see `turns`
            self.attrs["parallel_iterations"] = tf.compat.v1.AttrValue(i=1)
        self.functions = {key: each.func.name for key, each in self.attrs.items() if each.func.name}
        self.name: str = op.name
        self.draws = "Random" in self.type or self.type in ("TruncatedNormal", "Multinomial")
        self.is_seeded = any(each.i for key, each in self.attrs.items() if key in ("seed", "seed2"))
        self.has_state = op.op_def.is_stateful or "PyFunc" in self.type
        self.has_effect = self.has_state and self.type not in READS and "seed2" not in self.attrs

    def constant(self, index: int) -> Any:
        """The value of an input, or None if it is known only as the graph runs."""
        source = self.inputs[index].node
        return tf.get_static_value(source.op.outputs[0]) if source and source.type == "Const" else None


Values = Dict[Value, Any]  # the tensor that stands for each in the graph that is being made
Make = Callable[[Node, List[Any]], Sequence[Any]]


class Library:
    """The functions that a graph calls, at any depth."""

    def __init__(self, graph: Any) -> None:
        self._definitions = {each.signature.name: each for each in graph.as_graph_def().library.function}
        self._graphs: Dict[str, Any] = {}

    def graph(self, name: str) -> Any:
        from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

        if name not in self._graphs:
            with tf.init_scope():
                self._graphs[name] = function_def_to_graph(self._definitions[name])
        return self._graphs[name]

    def has(self, name: str, attr: str) -> bool:
        attrs = self._definitions[name].attr
        return attr in attrs and bool(attrs[attr].b or attrs[attr].s)

    def all_within(self, nodes: Iterable[Node]) -> Iterator[Node]:
        """Each that has no functions of its own, and the nodes in those of the others."""
        for node in nodes:
            for name in node.functions.values():
                yield from self.all_within(read(self.graph(name), self).nodes)
            if not node.functions or "Dataset" in node.type:
                yield node


class Program:
    """Its nodes are in the order in which the script made them, and only those that matter are there."""

    def __init__(self, inputs: List[Value], nodes: List[Node], outputs: List[Value]) -> None:
        self.inputs, self.outputs = inputs, outputs
        ends = [*(each for each in nodes if each.has_effect), *(each.node for each in outputs)]
        given = set(inputs)
        kept = needed(ends, lambda node: [each.node for each in node.inputs if each not in given])
        self.nodes = list(filter(kept.intersection(nodes).__contains__, nodes))


def read(graph: Any, library: Library, inputs: Any = None, outputs: Any = None) -> Program:
    """Calls of other functions are replaced by their operations."""
    nodes: List[Node] = []

    def add(graph: Any, given: Dict[str, Value], outputs: Sequence[Any], device: str) -> List[Value]:
        for op in _in_order(graph.get_operations()):
            if op.outputs and op.outputs[0].name in given:
                continue
            node = Node(op, [given[each.name] for each in op.inputs], device)
            name = node.functions["f"] if node.type in CALLS else ""
            if name and not any(library.has(name, each) for each in _KEPT_WHOLE):
                inner = library.graph(name)
                arguments = {each.name: value for each, value in zip(inner.inputs, node.inputs)}
                results = add(inner, arguments, inner.outputs, node.device)
            elif node.type in ("Identity", "IdentityN"):
                results = node.inputs
            else:
                nodes.append(node)
                results = node.outputs
            given.update(zip((each.name for each in op.outputs), results))
        return [given[each.name] for each in outputs]

    inputs = graph.inputs if inputs is None else inputs
    values = [Value(each) for each in inputs]
    given = {each.name: value for each, value in zip(inputs, values)}
    return Program(values, nodes, add(graph, given, graph.outputs if outputs is None else outputs, ""))


def _in_order(operations: List[Any]) -> List[Any]:
    """The gradient of a loop gives that loop further inputs, which are made after it."""
    ordered: Dict[Any, None] = {}
    waiting = operations[::-1]
    while waiting:
        missing = [each.op for each in waiting[-1].inputs if each.op not in ordered]
        waiting += missing
        if not missing:
            ordered[waiting.pop()] = None
    return list(ordered)


def needed(ends: Iterable[Any], sources: Callable[[Any], Iterable[Any]]) -> Set[Any]:
    """These, and all that they depend on."""
    found: Set[Any] = set()
    waiting = list(ends)
    while waiting:
        each = waiting.pop()
        if each is not None and each not in found:
            found.add(each)
            waiting += sources(each)
    return found


def is_gradient(operation: Any) -> bool:
    return bool(_GRADIENTS.search(operation.name))


def small_limit(sizes: Sequence[int]) -> int:
    """What is no larger, such as a batch's statistics, is not worth saving. It makes 2% at most."""
    return sum(sizes) // (50 * len(sizes) or 1)


def only_drawn(nodes: Sequence[Node], small: int) -> Set[Node]:
    """A draw cannot be repeated, and the mask that is made of it is the smaller to keep."""
    drawn: Set[Node] = set()
    for node in nodes:
        large = [each for each in node.inputs if each.bytes > small]
        size = sum(each.bytes for each in node.outputs)
        if node.draws or (large and all(each.node in drawn and size <= each.bytes for each in large)):
            drawn.add(node)
    return drawn


def create(node: Node, inputs: List[Any], attrs: Any = None) -> Sequence[Any]:
    """Adds the operation to the graph that is being traced, which orders those that have state."""
    graph, dtypes = tf.compat.v1.get_default_graph(), [each.dtype for each in node.outputs]
    with graph.device(node.device):
        op = graph.create_op(node.type, inputs, dtypes, name=node.name, attrs=attrs or node.attrs)
    return list(op.outputs)


def copy(node: Node, inputs: List[Any], attrs: Any = None) -> Sequence[Any]:
    outputs = create(node, inputs, attrs)
    for output, value in zip(outputs, node.outputs):
        output.set_shape(value.static)
    return outputs


def emit(nodes: Sequence[Node], values: Values, make: Make) -> None:
    """`make` gets None for an input that is not among the values."""
    for node in nodes:
        values.update(zip(node.outputs, make(node, [values.get(each) for each in node.inputs])))


def specialised(program: Program, inputs: Sequence[Any], library: Library) -> Program:
    """The same program for tensors of just these shapes, with all that follows from the shapes worked out."""
    scratch = type(tf.compat.v1.get_default_graph())("scratch")
    with scratch.as_default():
        # A captured constant would be taken into the program, and one tensor may be two of the inputs.
        given = [tf.identity(each) for each in inputs]
        values = dict(zip(program.inputs, given))
        emit(program.nodes, values, _folded)
        return read(scratch, library, given, [values[each] for each in program.outputs])


def _folded(node: Node, inputs: List[Any]) -> Sequence[Any]:
    outputs = copy(node, inputs)
    if not inputs or node.has_state or node.functions or not all(map(_is_short, outputs)):
        return outputs
    if node.type in SHAPE_ONLY and all(each.shape.is_fully_defined() for each in inputs):
        measure = {"Size": lambda shape: np.prod(shape, dtype="int64"), "Rank": len}.get(node.type, list)
        known = [measure(each.shape.as_list()) for each in inputs]
    elif all(each.op.type == "Const" and _is_short(each) for each in inputs):
        known = _evaluated(node, [tf.get_static_value(each) for each in inputs]) or []
    else:
        return outputs
    return [tf.constant(value, each.dtype) for value, each in zip(known, outputs)] or outputs


def _is_short(tensor: Any) -> bool:
    is_plain = tensor.dtype.is_integer or tensor.dtype in (tf.bool, tf.float32)
    return bool(is_plain and (tensor.shape.num_elements() or 0) <= _LONGEST_CONSTANT)


def _evaluated(node: Node, inputs: List[Any]) -> Optional[List[Any]]:
    function, rest = getattr(tf.raw_ops, node.type, None), iter(inputs)
    if function is None or node.type == "Placeholder":
        return None
    arguments = {}
    names = list(inspect.signature(function).parameters)  # the inputs, and then the attributes
    for name, each in zip(names, node.op.op_def.input_arg):
        count = each.number_attr and node.op.get_attr(each.number_attr)
        arguments[name] = list(itertools.islice(rest, count)) if count else next(rest)
    arguments.update({name: node.op.get_attr(name) for name in names if name in node.attrs})
    try:
        with tf.init_scope(), tf.device("CPU:0"):
            return [each.numpy() for each in tf.nest.flatten(function(**arguments))]
    except (tf.errors.OpError, TypeError, ValueError):  # the graph will raise it, if it must
        return None
