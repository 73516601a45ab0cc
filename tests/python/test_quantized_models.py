"""Whole quantised models: their results, their memory, and what is said of broken ones."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import lamina
from operator_checks import onnxruntime_session
from operator_table import Case, const, f32, i8, i64, u8
from small_models import parse

NETWORK = """(float[1, 3, h, w] x) => (float[1, 10] y) {
    a = Conv<pads=[1, 1, 1, 1]>(x, first, bias)
    b = Relu(a)
    c = Conv<pads=[1, 1, 1, 1], group=24>(b, depthwise, bias)
    d = Conv(c, pointwise, bias)
    e = Add(b, d)
    f = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(e)
    g = GlobalAveragePool(f)
    flat = Flatten(g)
    y = MatMul(flat, last)
}"""
SHAPES = {
    "first": (24, 3, 3, 3),
    "depthwise": (24, 1, 3, 3),
    "pointwise": (24, 24, 1, 1),
    "bias": 24,
    "last": (24, 10),
}


def image(size):
    return {"x": np.random.default_rng(size).normal(size=(1, 3, size, size)).astype(np.float32)}


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = map(image, (16, 20))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_a_quantised_network_matches_onnxruntime_within_any_budget(form, tmp_path):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in SHAPES.items()}
    source, path = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    model = parse(NETWORK, **weights)
    del model.opset_import[1:]
    onnx.save(model, source)
    types = {"weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **types)
    else:
        types["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(source, path, Images(), quantization.QuantFormat[form], **types)

    feeds = image(160)
    (expected,) = onnxruntime_session(onnx.load(path)).run(None, feeds)
    whole = lamina.load(path, deterministic=True, threads=1)
    result = whole.run(feeds)["y"]
    # One step of the 8-bit output.
    np.testing.assert_allclose(result, expected, atol=np.ptp(expected) / 150)
    budget = whole.plan({"h": 160, "w": 160})["working_bytes"] * 2 // 3
    tiled = lamina.load(path, deterministic=True, threads=2, memory_budget=budget)
    np.testing.assert_array_equal(tiled.run(feeds)["y"], result)


def load(case):
    return lamina.load(case.build()[0].SerializeToString())


def test_a_table_stays_quantised():
    case = Case("t = DequantizeLinear(q, s)  y = Gather(t, i)", q=const(i8(1000, 64)), s=0.5, i=i64("n"))
    assert load(case).plan({"n": 3})["weight_bytes"] < 1.1 * 1000 * 64


def test_four_bit_weights_stay_small():
    attrs = {"K": 256, "N": 128, "block_size": 32}
    case = Case(
        "com.microsoft.MatMulNBits", f32("m", 256), const(u8(128, 8, 16)), const(f32(128, 8)), attrs=attrs
    )
    assert load(case).plan({"m": 9})["weight_bytes"] == 128 * 8 * (16 + 4)


def test_the_steps_after_an_integer_product_need_no_storage():
    case = Case(
        "p = MatMulInteger(a, b)  f = Cast<to=1>(p)  m = Mul(f, s)  t = Add(m, c)  y = Gelu(t)",
        **{"a": u8("m", 8), "b": const(i8(8, 500)), "s": f32(500), "c": const(f32(500))},
    )
    assert set(load(case).plan({"m": 100})["tensors"]).isdisjoint("pfmt")


BLOCKED = {"K": 32, "N": 4, "block_size": 16}


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("QuantizeLinear", f32(2, 3), f32(4)), "scale must fit"),
        (Case("QuantizeLinear", f32(2, 9), f32(2, 2), attrs={"block_size": 4}), "each block"),
        (Case("DequantizeLinear", u8(2), f32(), i8()), "zero point must be uint8, not int8"),
        (Case("MatMulInteger", f32(2, 3), u8(3, 4)), "int8 or uint8, not float32"),
        (Case("MatMulInteger", u8(2, 3), u8(3, 4), u8(3)), "zero point of A must fit"),
        (Case("ConvInteger", u8(1, 2, 5), u8(4, 2, 3), u8(), u8(3)), "must fit"),
        (Case("com.microsoft.MatMulNBits", f32(1, 32), u8(4, 2, 7), f32(8), attrs=BLOCKED), "16 elements"),
        (
            Case("com.microsoft.MatMulNBits", f32(1, 32), u8(64), f32(8), attrs=BLOCKED | {"bits": 3}),
            "2, 4 or 8",
        ),
        (Case("com.microsoft.QLinearAdd", u8(3), f32(), u8()), "input [36] is missing"),
    ],
)
def test_a_broken_node_is_refused(case, message):
    with pytest.raises(lamina.Error, match=message):
        load(case)
