"""Wild indices, division by zero, NaN, infinities and denormals give the standard's answer or an error.

Each row runs with its operands as inputs, and again as constants, which are folded or followed as sizes.
"""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import lamina

NAN, INF, TINY = np.nan, np.inf, 1e-42
LOW, HIGH = -(2**63), 2**63 - 1
ERROR = "an error"
# The standard leaves the numbers open: an error will do, or any result.
OPEN = "no crash"


def f(*values):
    return np.array(values, np.float32)


def i(*values):
    return np.array(values, np.int64)


def row(op, inputs, expected, **attributes):
    return pytest.param(op, inputs, expected, attributes, id=op)


X = f(1, 2, 3)
IMAGE = np.ones((1, 1, 4, 4), np.float32)
BOXES = f([[0, 0, 1, 1], [5, 5, 6, 6]])
SCORES = f([[0.9, 0.8]])


def index_rows():
    for wild in (3, -4, 2**32, HIGH, LOW):
        yield row("Gather", [X, i(wild)], ERROR)
        yield row("Gather", [i(1, 2, 3), i(wild)], ERROR)
        yield row("GatherElements", [X, i(wild)], ERROR)
        yield row("GatherND", [X, i([wild])], ERROR)
        yield row("ScatterElements", [X, i(wild), f(0)], ERROR)
        yield row("ScatterElements", [X, i(wild), f(0)], ERROR, reduction="add")
        yield row("ScatterND", [X, i([wild]), f(0)], ERROR)
        yield row("OneHot", [i(wild), np.int64(3), f(0, 1)], f([0, 0, 0]))
        yield row("RoiAlign", [IMAGE, f([0, 0, 2, 2]), i(wild)], ERROR)
        yield row("NegativeLogLikelihoodLoss", [X[None], i(wild)], ERROR)
        yield row("MaxUnpool", [f([[1]]), i([[wild]])], ERROR, kernel_shape=[2])
        yield row("CumSum", [X, np.int64(wild)], ERROR)
        yield row("ReduceSum", [X, i(wild)], ERROR)
        yield row("Unsqueeze", [X, i(wild)], ERROR)
        yield row("ReverseSequence", [f([1], [2]), i(wild)], ERROR)
    yield row("Gather", [X, i(-3)], f(1))
    yield row("Gather", [f(), i(0)], ERROR)
    yield row("Compress", [X, np.ones(4, bool)], OPEN)
    yield row("Slice", [X, i(LOW), i(HIGH)], X)
    yield row("Slice", [X, i(HIGH), i(LOW), i(0), i(-1)], X[::-1])
    yield row("Slice", [X, i(HIGH), i(LOW), i(0), i(-(2**62))], f(3))
    yield row("Slice", [X, i(HIGH), i(LOW), i(0), i(LOW)], f(3))
    yield row("Slice", [X, i(0), i(3), i(0), i(0)], ERROR)
    yield row("Trilu", [f([1, 2], [3, 4]), np.int64(HIGH)], f([0, 0], [0, 0]))
    yield row("Trilu", [f([1, 2], [3, 4]), np.int64(LOW)], f([1, 2], [3, 4]))


def size_rows():
    for wild in (-5, HIGH, LOW):
        yield row("TopK", [X, i(wild)], ERROR)
        yield row("Tile", [X, i(wild)], ERROR)
        yield row("Expand", [X[:1], i(wild)], ERROR)
        yield row("ConstantOfShape", [i(wild)], ERROR)
        yield row("Reshape", [X, i(wild)], ERROR)
        yield row("Resize", [X, None, None, i(wild)], ERROR)
        yield row("OneHot", [i(0), np.int64(wild), f(0, 1)], ERROR)
        for mode in ("constant", "reflect", "edge", "wrap"):
            yield row("Pad", [X, i(wild, 0)], ERROR, mode=mode)
    for mode in ("reflect", "edge", "wrap"):
        yield row("Pad", [f(), i(1, 1)], ERROR, mode=mode)
    yield row("Pad", [X, i(HIGH, -HIGH)], OPEN)
    yield row("Range", list(i(0, 5, 0)), ERROR)
    yield row("Range", list(f(0, 5, 0)), ERROR)
    yield row("Range", list(i(LOW, HIGH, 1)), ERROR)
    yield row("Range", list(i(5, 0, 1)), i())
    yield row("Range", list(f(0, 1, TINY)), ERROR)
    yield row("NonMaxSuppression", [BOXES, SCORES, i(HIGH)], i([0, 0, 0], [0, 0, 1]))
    yield row("NonMaxSuppression", [BOXES, SCORES, i(LOW)], OPEN)


def division_rows():
    for dtype in (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint32, np.uint64):
        low = np.iinfo(dtype).min
        for op, attributes in (("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})):
            yield row(op, [np.array([7, 0], dtype), np.zeros(2, dtype)], ERROR, **attributes)
            if low < 0:
                expected = OPEN if op == "Div" else np.zeros(1, dtype)
                yield row(op, [np.array([low], dtype), np.array([-1], dtype)], expected, **attributes)
    yield row("Pow", [i(0, 2), i(-1, HIGH)], OPEN)
    yield row("ReduceMean", [i()], OPEN)
    yield row("BitShift", [np.uint32([1]), np.uint32([99])], OPEN, direction="LEFT")
    yield row("QuantizeLinear", [X, np.float32(0)], np.uint8([255] * 3))
    yield row("Div", [f(1, -1, 0), f(0)], f(INF, -INF, NAN))
    yield row("Mod", [f(1, INF), f(0, 2)], f(NAN, NAN), fmod=1)


def float_rows():
    for wild in (NAN, INF, -INF, 3e38, -3e38):
        yield row("Range", list(f(0, wild, 1)), f() if wild == -3e38 else OPEN)
        yield row("Resize", [X, None, f(wild)], ERROR)
        yield row("OneHot", [f(wild), np.int64(3), f(0, 1)], f([0, 0, 0]))
        yield row("OneHot", [i(0), np.float32(wild), f(0, 1)], ERROR)
        yield row("RoiAlign", [IMAGE, f([0, 0, wild, wild]), i(0)], OPEN)
        yield row("RoiAlign", [IMAGE, f([wild] * 4), i(0)], OPEN, sampling_ratio=2)
        yield row("DeformConv", [IMAGE, f([[[1]]]), np.full((1, 2, 4, 4), wild, np.float32)], OPEN)
        yield row("NonMaxSuppression", [BOXES * 0 + np.float32(wild), f([[wild, 1]]), i(2), f(0.5)], OPEN)
        yield row("DynamicQuantizeLinear", [f(wild, 1)], OPEN)
        for to in (2, 3, 6, 7, 13):
            yield row("Cast", [f(wild)], OPEN, to=to)
        for mode in ("nearest", "linear", "cubic"):
            crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": mode}
            yield row("Resize", [X, f(0, wild), None, i(4)], OPEN, **crop)
            for padding in ("zeros", "border", "reflection"):
                yield row("GridSample", [IMAGE, f([[[wild, 0]]])], OPEN, mode=mode, padding_mode=padding)
    yield row("GridSample", [IMAGE, f([[[1e30, 0]]])], f([[[0]]]))
    yield row("GridSample", [IMAGE, f([[[1e30, 0]]])], f([[[1]]]), padding_mode="border")
    yield row("Resize", [X, None, f(0)], ERROR)
    yield row("TopK", [f(1, INF, -INF, TINY, 0), i(4)], f(INF, 1, TINY, 0))
    yield row("TopK", [f(*[NAN, 1, 2] * 50), i(70)], OPEN)
    yield row("Unique", [f(*[NAN, 1, 2] * 50)], OPEN)
    yield row("Cast", [f(NAN, INF, 1e9, TINY)], np.float16([NAN, INF, INF, 0]), to=10)
    yield row("Cast", [f(NAN, TINY, 0)], np.array([True, True, False]), to=9)
    yield row("QuantizeLinear", [f(INF, -INF, TINY), np.float32(1)], np.uint8([255, 0, 0]))
    yield row("NonZero", [f(NAN, TINY, 0, -0.0)], i([0, 1]))
    yield row("Softmax", [f(-INF, 0, 0)], f(0, 0.5, 0.5))
    yield row("ReduceLogSumExp", [f(-INF, -INF)], f(-INF))
    yield row("MatMul", [f([TINY, 0], [INF, 0]), f([1, 0], [0, 1])], f([TINY, 0], [INF, NAN]))

    special = f(NAN, INF, -INF, TINY, -TINY, 0)
    unary = {"Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Tanh": np.tanh, "Sin": np.sin, "Cos": np.cos}
    unary |= {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Reciprocal": np.reciprocal}
    unary |= {"Relu": lambda x: np.maximum(x, 0), "Sigmoid": lambda x: 1 / (1 + np.exp(-x)), "Abs": np.abs}
    binary = {"Add": np.add, "Mul": np.multiply, "Div": np.divide, "Max": np.maximum, "Min": np.minimum}
    binary |= {"Pow": np.power, "Less": np.less, "Equal": np.equal, "GreaterOrEqual": np.greater_equal}
    with np.errstate(all="ignore"):
        rows = [row(op, [special], function(special)) for op, function in unary.items()]
        pair = [special, special[:, None]]
        rows += [row(op, pair, function(*pair)) for op, function in binary.items()]
    yield from rows


def first_output(op, inputs, attributes, as_constants):
    given = {f"x{index}": np.asarray(x) for index, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    outputs = ["y", "y1", "y2"][: {"TopK": 2, "DynamicQuantizeLinear": 3}.get(op, 1)]
    node = helper.make_node(op, names, outputs, **attributes)
    graph = helper.make_graph([node], op, [], [helper.make_empty_tensor_value_info("y")])
    for name, array in given.items():
        tensor = numpy_helper.from_array(array, name)
        if as_constants:
            graph.initializer.append(tensor)
        else:
            graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, array.shape))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    return lamina.load(model.SerializeToString(), threads=1).run({} if as_constants else given)["y"]


@pytest.mark.parametrize("as_constants", [False, True], ids=["inputs", "constants"])
@pytest.mark.parametrize(
    ("op", "inputs", "expected", "attributes"), [*index_rows(), *size_rows(), *division_rows(), *float_rows()]
)
def test_edge_values(op, inputs, expected, attributes, as_constants):
    try:
        result = first_output(op, inputs, attributes, as_constants)
    except (lamina.InputError, lamina.ModelError) as error:
        assert expected is ERROR or expected is OPEN, error
        return
    assert expected is not ERROR, result
    if expected is not OPEN:
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(result, expected, rtol=1e-5)


@pytest.mark.parametrize("as_constants", [False, True], ids=["inputs", "constants"])
@pytest.mark.parametrize("ends", [(LOW, LOW + 3, 1), (LOW, LOW + 1, 1), (LOW + 2, LOW, -1)])
def test_a_range_at_the_lowest_integer_is_right_or_refused(ends, as_constants):
    try:
        assert first_output("Range", list(i(*ends)), {}, as_constants).tolist() == list(range(*ends))
    except (lamina.InputError, lamina.ModelError) as error:
        assert "64 bits" in str(error)
