"""Along which axes an operation can be computed a slice at a time. This is the proof that slices are exact.

Each rule names the axes of the inputs and outputs, as einsum does. If all axes of one name are cut alike, the
slices of the inputs give the slices of the outputs. An operation with no rule is computed whole.
"""

import itertools
import operator
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from .program import Node

# What a slice gives for an output that lacks the axis: a part of a sum or of a mean, or something of its own.
SUM, MEAN, OWN = "sum", "mean", "own"
EXAMPLES = "examples"  # the axis along which batch normalisation gives other numbers in slices

_ELEMENTWISE = """
    Abs Acos Acosh Add AddN AddV2 Asin Asinh Atan Atan2 Atanh BitwiseAnd BitwiseOr BitwiseXor BroadcastTo Cast
    Ceil ClipByValue Complex ComplexAbs Conj Cos Cosh Digamma Div DivNoNan Elu EluGrad Equal Erf Erfc Exp
    Expm1 Fill Floor FloorDiv FloorMod Greater GreaterEqual Imag Invert IsFinite IsInf IsNan LeakyRelu
    LeakyReluGrad LeftShift Less LessEqual Lgamma Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum
    Mod Mul MulNoNan Neg NotEqual OnesLike Pow PreventGradient Real RealDiv Reciprocal ReciprocalGrad Relu
    Relu6 Relu6Grad ReluGrad RightShift Rint Round Rsqrt RsqrtGrad SelectV2 Selu SeluGrad Sigmoid SigmoidGrad
    Sign Sin Sinh Softplus SoftplusGrad Softsign SoftsignGrad Sqrt SqrtGrad Square SquaredDifference
    StopGradient Sub Tan Tanh TanhGrad Xdivy Xlog1py Xlogy ZerosLike
"""
# These take each example by itself. The digits are the inputs that hold examples, along their first axis.
_BY_EXAMPLE = {
    "0": """AvgPool AvgPool3D BiasAdd BiasAddGrad Conv2D Conv3D DepthToSpace DepthwiseConv2dNative LRN
        LogSoftmax ExtractImagePatches MaxPool MaxPool3D ResizeBicubic ResizeBilinear ResizeNearestNeighbor
        ResizeNearestNeighborGrad Softmax SpaceToDepth TopKV2""",
    "1": "AvgPoolGrad AvgPool3DGrad",
    "2": "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
    "01": """InTopKV2 ResizeBicubicGrad ResizeBilinearGrad SoftmaxCrossEntropyWithLogits
        SparseSoftmaxCrossEntropyWithLogits""",
    "02": "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
    "012": "LRNGrad MaxPoolGrad MaxPool3DGrad",
}
_EXAMPLES_IN = {name: list(map(int, at)) for at, names in _BY_EXAMPLE.items() for name in names.split()}
_REDUCTIONS = {
    "Sum": SUM,
    "Mean": MEAN,
    **dict.fromkeys(("Max", "Min", "Prod", "All", "Any", "ArgMax", "ArgMin")),
}
# These leave alone each axis whose length they do not change. The slice has the inputs that they move.
_MOVES = {
    **dict.fromkeys(("Pad", "PadV2", "MirrorPad", "Slice", "SplitV", "Tile"), slice(1)),
    "ConcatV2": slice(-1),
    "Split": slice(1, 2),
}
RESHAPES = ("Reshape", "ExpandDims", "Squeeze", "EnsureShape")
# The input that gives the output's shape, and so must give a slice's.
SHAPE_INPUT = {
    **dict.fromkeys(("Fill", "StridedSliceGrad", *_BY_EXAMPLE["1"].split(), *_BY_EXAMPLE["2"].split()), 0),
    "BroadcastTo": 1,
    "Slice": 2,
}

# Of a tensor's axes, from the first. None, or no name at all, means that it is not cut.
Names = Sequence[Any]


class Cut(NamedTuple):
    inputs: Sequence[Optional[int]]  # the axis of each, or None where all slices get the whole
    outputs: Sequence[Any]  # an axis, or SUM, MEAN or OWN
    is_exact: bool = True


class _Rule(NamedTuple):
    inputs: Sequence[Names]
    outputs: Sequence[Names]
    lacking: Sequence[Optional[str]] = ()  # for each output


def cuts(node: Node) -> Iterator[Cut]:
    """Only where all shapes are known."""
    shapes = [each.shape for each in node.inputs]
    is_known = None not in (shapes[:5] if "FusedBatchNorm" in node.type else shapes)
    rule = _rule(node, shapes) if is_known and node.outputs and node.outputs[0].shape is not None else None
    if rule is None:
        return
    inputs = [*rule.inputs, *[()] * (len(shapes) - len(rule.inputs))]
    for name in dict.fromkeys(
        each for names in [*rule.outputs, *inputs] for each in names if each is not None
    ):
        # An axis of length 1 is broadcast.
        given = [_axis(names, name) for names in inputs]
        given = [None if axis is None or shape[axis] < 2 else axis for axis, shape in zip(given, shapes)]
        made = [
            lacking if name not in names else _axis(names, name)
            for names, lacking in itertools.zip_longest(rule.outputs, rule.lacking)
        ]
        if None not in made:
            yield Cut(given, made, name != EXAMPLES)


def _axis(names: Names, name: Any) -> Optional[int]:
    return list(names).index(name) if name in names else None


def _rule(node: Node, shapes: List[Any]) -> Optional[_Rule]:
    kind, result = node.type, node.outputs[0].shape
    axes = list(range(len(result)))
    if kind in _ELEMENTWISE.split() or (kind in ("Select", "Bitcast") and shapes[0] == result):
        moved: Any = [[] if at == SHAPE_INPUT.get(kind) else shape for at, shape in enumerate(shapes)]
        return _Rule([axes[len(axes) - len(shape) :] for shape in moved], [axes])
    if kind in _EXAMPLES_IN and len(shapes[_EXAMPLES_IN[kind][0]]) > 1:
        inputs = [[0] * (at in _EXAMPLES_IN[kind]) for at in range(len(shapes))]
        is_sum = "Filter" in kind or kind == "BiasAddGrad"
        return _Rule(inputs, [[]], [SUM]) if is_sum else _Rule(inputs, [[0]] * len(node.outputs))
    if kind in RESHAPES:  # two axes are the same one if as many elements lie before them
        return _Rule([_offsets(shapes[0])], [_offsets(result)])
    if kind in _MOVES:
        return _moved(node, shapes)
    if kind in ("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"):
        return _product(node, shapes)
    if kind.startswith("FusedBatchNorm"):
        return _normalisation(node, shapes)
    if kind in ("StridedSlice", "StridedSliceGrad") and _takes_every_row(node, shapes):
        return _Rule([[0]] if kind == "StridedSlice" else [[], [], [], [], [0]], [[0]])
    if kind == "OneHot" and shapes[0] and node.attrs["axis"].i == -1:
        return _Rule([[0]], [[0]])
    if kind == "UnsortedSegmentSum" and shapes[1]:
        return _Rule([[0], [0]], [[]], [SUM])
    if kind in ("Pack", "Unpack"):
        stacked = list(range(max(len(result), len(shapes[0]))))
        parts = [each for each in stacked if each != stacked[node.attrs["axis"].i]]
        stacked = [each if each in parts else None for each in stacked]  # type: ignore[misc]
        return (
            _Rule([parts] * len(shapes), [stacked])
            if kind == "Pack"
            else _Rule([stacked], [parts] * len(node.outputs))
        )
    return _along_given_axes(node, shapes)


def _offsets(shape: List[int]) -> Names:
    before = itertools.accumulate([1, *shape], operator.mul)
    return [count if length > 1 else None for count, length in zip(before, shape)]


def _moved(node: Node, shapes: List[Any]) -> _Rule:
    places = range(len(shapes))[_MOVES[node.type]]
    lengths = zip(*(shapes[at] for at in places), *(each.shape for each in node.outputs))
    axes = [
        axis if len(set(each)) == 1 or (node.type == "Tile" and each[0] == 1) else None
        for axis, each in enumerate(lengths)
    ]
    return _Rule([axes if at in places else [] for at in range(len(shapes))], [axes] * len(node.outputs))


def _product(node: Node, shapes: List[Any]) -> Optional[_Rule]:
    if node.type == "Einsum":
        terms = node.attrs["equation"].s.decode().replace("->", ",").replace("...", ".").split(",")
    else:
        flags = ("transpose_a", "transpose_b") if node.type == "MatMul" else ("adj_x", "adj_y")
        first, second = (node.attrs[each].b for each in flags)
        terms = [".ki" if first else ".ik", ".jk" if second else ".kj", ".ij"]
    if any(len(set(term)) < len(term) for term in terms):  # a diagonal
        return None
    names = []
    for term, shape in zip(terms, [*shapes, node.outputs[0].shape]):
        before, dots, after = term.partition(".")
        names.append([*before, *range(len(shape) - len(term) + 1 if dots else 0, 0, -1), *after])
    return _Rule(names[:-1], names[-1:], [SUM])


def _normalisation(node: Node, shapes: List[Any]) -> _Rule:
    """In training, each channel stands by itself. tf.keras makes layer normalisation of that."""
    axes: List[Any] = [EXAMPLES if node.attrs["is_training"].b else 0, *[None] * (len(shapes[0]) - 1)]
    axes[1 if node.attrs["data_format"].s.startswith(b"NC") else -1] = "channel"
    vector, count = ["channel"], len(node.outputs)
    if "Grad" in node.type:
        return _Rule(
            [axes, axes, vector, vector, vector], [axes, vector, vector, [], []], [None, SUM, SUM, OWN, OWN]
        )
    lacking = [None, MEAN, MEAN, OWN, OWN, OWN]
    return _Rule([axes, *[vector] * 4], [axes, *[vector] * 4, []][:count], lacking[:count])


def _takes_every_row(node: Node, shapes: List[Any]) -> bool:
    """As `x[:, 1:]` and `x[..., 0]` do."""
    masks: Dict[str, int] = {key[:-5]: each.i for key, each in node.attrs.items() if key.endswith("_mask")}
    rank = len(shapes[0] if node.type == "StridedSlice" else node.outputs[0].shape)
    if masks["ellipsis"] & 1:
        return bool(shapes[1][0] - bin(masks["new_axis"]).count("1") <= rank)
    strides = node.constant(3)
    is_whole = masks["begin"] & masks["end"] & ~masks["new_axis"] & ~masks["shrink_axis"] & 1
    return bool(is_whole and strides is not None and strides[0] == 1)


def _along_given_axes(node: Node, shapes: List[Any]) -> Optional[_Rule]:
    """For the operations that are told their axes by their last input."""
    kind = node.type
    is_told = kind in _REDUCTIONS or kind in ("Transpose", "GatherV2", "ReverseV2", "Cumsum")
    told = node.constant(-1) if is_told else None
    if told is None:
        return None
    axes = list(range(len(shapes[0])))
    named: Tuple[int, ...] = tuple(axes[each] for each in told.flat)
    others = [None if each in named else each for each in axes]
    if kind == "Transpose":
        return _Rule([axes], [named])
    if kind == "GatherV2":
        shared = node.attrs["batch_dims"].i
        indices = [each if each < shared else f"index {each}" for each in range(len(shapes[1]))]
        result = [*axes[: named[0]], *indices[shared:], *axes[named[0] + 1 :]]
        return _Rule([others, indices], [result]) if shared >= 0 else None
    if kind not in _REDUCTIONS:
        return _Rule([others], [others])
    kept = others if len(node.outputs[0].shape) == len(axes) else [each for each in axes if each not in named]
    is_linear = node.inputs[0].dtype.is_floating or kind == "Sum"  # a mean of whole numbers is rounded
    return _Rule([axes], [kept], [_REDUCTIONS[kind] if is_linear else None])
