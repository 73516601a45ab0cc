"""Each version of an operator keeps its own meaning."""

import collections
from functools import partial
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import helper

import lamina
from operator_table import Case, boolean, const, f32, f64, feed, i64, table
from small_models import encode

IMAGE = f32("n", 4, "h", "w")
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def weights(*dims):
    return const(f32(*dims, lo=0.5))


def prelu_by_channel(x, slope):
    return np.where(x < 0, x * slope[:, None, None], x)


def batch_normalization(x, scale, bias, mean, variance):
    return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias


def group_normalization(x, scale, bias):
    groups = x.reshape(len(x), 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    return (normal * scale[:, None] + bias[:, None]).reshape(x.shape)


positive = partial(f32, lo=0.5)


def along_axis_1(function):
    return lambda a, b: function(a, b[:, None])


def one_hot(indices, depth, values):
    return values[(indices[:, None] == np.arange(depth)).astype(int)]


def recurrent(op, *operands):
    return getattr(lamina.ops, op)(*operands, hidden_size=2)


SCAN = """last, all = Scan("", state, a, b) <num_scan_inputs = 2, directions = [0, 1],
    body = step (s, x, y) => (next, out) { t = Mul(y, k)  next = Add(s, t)  out = Mul(next, x) }>"""


def scan(state, a, b, k):
    sums = state[:, None] + np.cumsum(b[:, ::-1] * k, 1)
    return [sums[:, -1] if sums.shape[1] else state, sums * a]


ROWS = [
    Case("Squeeze", f32("n", 1, 1), attrs={"axes": [1]}, opset=11),
    Case("Squeeze", f32(2, 1, 3), opset=11),
    Case("Unsqueeze", f32("n"), attrs={"axes": [0, -1]}, opset=11),
    Case("Split", f32("n", 5), attrs={"axis": 1, "split": [2, 3]}, outputs=2, opset=11),
    Case("Split", f32("n", 6), attrs={"axis": 1}, outputs=3, opset=13),
    Case("Slice", f32("n", "m"), attrs={"starts": [1], "ends": [-1], "axes": [1]}, opset=9),
    Case("Pad", f32("n", 3), attrs={"pads": [0, 1, 0, 2], "value": 1.5}, opset=10),
    Case("Pad", f32("n", 3), attrs={"pads": [0, 1, 0, 2], "mode": "reflect"}, opset=10),
    Case("Clip", f32("n"), attrs={"min": -1.0, "max": 0.5}, opset=10),
    Case("Clip", f64("n"), attrs={"max": 0.5}, opset=10, reference=lambda x: np.minimum(x, 0.5)),
    *(Case(f"Reduce{kind}", f32("n", 3, 2, lo=0.1), attrs={"axes": [1]}, opset=11) for kind in REDUCTIONS),
    *(
        Case(f"Reduce{kind}", f32("n", 3, lo=0.1), attrs={"axes": [-1]}, opset=13)
        for kind in REDUCTIONS
        if kind != "Sum"
    ),
    Case("ReduceMean", f32(2, 3), opset=13),
    Case("TopK", f32("n", 5), attrs={"k": 2}, outputs=2, opset=9),
    Case("Dropout", f32("n"), attrs={"ratio": 0.3}, opset=10),
    Case("Dropout", f32("n"), outputs=2, opset=7, reference=lambda x: [x, np.ones_like(x)]),
    Case("Reshape", f32(2, 3), attrs={"shape": [-1]}, opset=4, reference=np.ravel),
    Case("Upsample", IMAGE, attrs={"scales": [1.0, 1.0, 2.0, 3.0]}, opset=7),
    Case("Upsample", IMAGE, [1.0, 1.0, 2.0, 1.5], attrs={"mode": "linear"}, opset=9),
    Case("Resize", IMAGE, [1.0, 1.0, 2.5, 2.0], opset=10),
    Case("Resize", f32("n", 2, 5, 8), [1.0, 1.0, 1.5, 0.75], opset=10),
    Case("Resize", IMAGE, const([], np.float32), [1.0, 1.0, 2.0, 2.0], opset=11),
    Case("Resize", f32(1, 2, 3, 3), *[const([], np.float32)] * 2, [1, 2, 5, 4], opset=11),
    *(
        Case(op, f32("n", 3, "m"), attrs=attrs, opset=11)
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for attrs in ({}, {"axis": 0}, {"axis": 2}, {"axis": -1})
    ),
    Case("Scatter", f32(3, 2), feed([[2, 0]]), f32(1, 2), opset=10),
    Case("DFT", f32("n", 4, 6, 1), opset=17, atol=1e-5),
    Case("DFT", f32("n", 4, 6, 2), attrs={"axis": 2}, opset=17, atol=1e-5),
    *(
        Case(
            "GridSample", f32("n", 2, 4, 5), f32("n", 3, 3, 2, lo=-1, hi=1), attrs=attrs, opset=16, atol=1e-5
        )
        for attrs in ({}, {"mode": "bilinear"}, {"mode": "bicubic"})
    ),
    Case(
        "RoiAlign", f32(1, 2, 8, 8), feed([[0.5, 1, 6, 7]]), feed([0]), attrs={"output_height": 2}, opset=10
    ),
    Case(
        "Resize",
        IMAGE,
        const([], np.float32),
        [1.0, 1.0, 2.0, 1.5],
        attrs={"coordinate_transformation_mode": "tf_half_pixel_for_nn"},
        opset=11,
    ),
    # The text of opset 1 puts the odd pad at the other end, but engines follow the later one.
    Case(
        "ConvTranspose",
        f32("n", 2, 3, 3),
        weights(2, 1, 3, 3),
        attrs={"strides": [2, 2], "output_shape": [6, 6]},
        opset=10,
    ),
    Case(SCAN, state=f32("n", 2), a=f32("n", "t", 2), b=f32("n", "t", 2), k=f32(2), opset=8, reference=scan),
    Case("Affine", f32("n"), attrs={"alpha": 2.0, "beta": -1.0}, opset=8),
    Case("Crop", f32("n", 2, 6, 7), attrs={"border": [1, 2, 3, 0]}, opset=8),
    Case("Crop", f32("n", 2, 6, 7), attrs={"border": [1, 2, 0, 0], "scale": [3, 4]}, opset=8),
    Case("DynamicSlice", f32("n", 5), [1], [-1], [1], opset=9),
    Case("ImageScaler", IMAGE, attrs={"scale": 0.5, "bias": [1.0, 2.0, 3.0, 4.0]}, opset=8),
    Case("ParametricSoftplus", f32("n"), attrs={"alpha": 2.0, "beta": 0.5}, opset=8),
    Case("Scale", f32("n"), attrs={"scale": 3.0}, opset=8),
    Case("ScaledTanh", f32("n"), attrs={"alpha": 2.0, "beta": 0.5}, opset=8),
    Case("OneHot", i64("n", lo=-4, hi=5), 3, [0.0, 1.0], opset=9, reference=one_hot),
    # ONNX Runtime has none of the following.
    Case(
        "Add",
        IMAGE,
        f32(4),
        attrs={"broadcast": 1, "axis": 1},
        opset=6,
        reference=lambda a, b: a + b[:, None, None],
    ),
    Case("Mul", i64("n", 3), i64(3), attrs={"broadcast": 1}, opset=6, reference=np.multiply),
    Case("PRelu", IMAGE, weights(4), opset=6, reference=prelu_by_channel),
    Case(
        "BatchNormalization",
        f32("n", 2, 3),
        *[weights(2, 3)] * 4,
        attrs={"spatial": 0},
        opset=7,
        reference=batch_normalization,
    ),
    Case(
        "GroupNormalization",
        f32("n", 6, 5),
        weights(2),
        weights(2),
        attrs={"num_groups": 2},
        opset=18,
        reference=group_normalization,
    ),
    *(
        Case(
            op,
            make("n", 3, 2),
            make(3),
            attrs={"broadcast": 1, "axis": 1},
            opset=6,
            reference=along_axis_1(function),
        )
        for op, make, function in [
            ("And", boolean, np.logical_and),
            ("Or", boolean, np.logical_or),
            ("Xor", boolean, np.logical_xor),
            ("Equal", i64, np.equal),
            ("Greater", f32, np.greater),
            ("Less", f32, np.less),
            ("Sub", f32, np.subtract),
            ("Div", positive, np.divide),
            ("Pow", positive, np.power),
        ]
    ),
    Case(
        "Gemm",
        f32("n", 3),
        f32(3, 2),
        f32(2),
        attrs={"broadcast": 1},
        opset=6,
        reference=lambda a, b, c: a @ b + c,
    ),
    Case("Dropout", f32("n"), attrs={"is_test": 1}, opset=6, reference=np.copy),
    Case(
        "BatchNormalization",
        f32("n", 3),
        *[weights(3)] * 4,
        attrs={"is_test": 1},
        opset=6,
        reference=batch_normalization,
    ),
    Case(
        "Upsample",
        IMAGE,
        attrs={"height_scale": 2.0, "width_scale": 3.0},
        opset=6,
        reference=lambda x: x.repeat(2, 2).repeat(3, 3),
    ),
    *(
        Case(
            op,
            *operands,
            attrs={"hidden_size": 2, "output_sequence": 1},
            opset=6,
            reference=partial(recurrent, op),
        )
        for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]
        for operands in [(f32(3, 2, 4), weights(1, 2 * gates, 4), weights(1, 2 * gates, 2))]
    ),
]
test_old_opsets = table(ROWS)


def defaults(schema):
    return {
        name: attribute.default_value.SerializeToString() for name, attribute in schema.attributes.items()
    }


def test_each_version_that_lost_an_attribute_or_a_default_has_a_row():
    versions = collections.defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if schema.domain == "":
            versions[schema.name].append(schema)
    changes = {
        (name, old.since_version, new.since_version)
        for name, schemas in versions.items()
        for old, new in pairwise(schemas)
        if new.since_version > 6 and (new.deprecated or not defaults(old).items() <= defaults(new).items())
    }
    assert len(changes) > 40
    assert not {
        (name, first, end)
        for name, first, end in changes
        if not any(name in row.id.split("-") and first <= row.opset < end for row in ROWS)
    }


@pytest.mark.parametrize(
    ("node", "opset", "refusal"),
    [
        ("Relu<alpha = 0.1>(x)", 14, "Relu-14 with the unknown attribute 'alpha'"),
        ("ReduceMean<axes = [0]>(x)", 18, "ReduceMean-18 with the unknown attribute 'axes'"),
        ("Add<broadcast = 1>(x, x)", 7, "Add-7 with the unknown attribute 'broadcast'"),
        ("Dropout<keep = 0.5>(x)", 7, "Dropout-7 with the unknown attribute 'keep'"),
        ("Softmax<flatten = 1>(x)", 13, "Softmax-13 with the unknown attribute 'flatten'"),
        ("MeanVarianceNormalization(x)", 8, "MeanVarianceNormalization-8"),
        ("Scan<num_scan_inputs = 1, body = b (v) => (w) { w = Neg(v) }>(x, x)", 8, "sequence_lens"),
        ("Relu(x)", 28, "export the model with opset 27 or lower"),
    ],
)
def test_what_cannot_be_interpreted_is_refused(node, opset, refusal):
    with pytest.raises(lamina.UnsupportedError, match=refusal):
        lamina.load(encode(f"(float[2, 3] x) => (y) {{ y = {node} }}", opset=opset))


@pytest.mark.parametrize(("opset", "infinite"), [(23, np.nan), (24, 240)])
def test_infinity_as_a_float8_without_negative_zero(opset, infinite):
    model = lamina.load(
        encode("(float[n] x) => (y) { t = Cast<to = 18>(x)  y = Cast<to = 1>(t) }", opset=opset)
    )
    np.testing.assert_array_equal(model.run({"x": [1.1, 1e9, np.inf]})["y"], [1.125, 240, infinite])


def test_notes_of_tools_are_no_attributes():
    model = onnx.load_from_string(encode("(float[2] x) => (y) { y = Relu(x) }"))
    model.graph.node[0].attribute.append(helper.make_attribute("__origin", "layer 3"))
    assert lamina.load(model.SerializeToString()).run({"x": [-1, 2]})["y"].tolist() == [0, 2]
