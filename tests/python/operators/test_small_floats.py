"""float16 and bfloat16, which are computed in float32, and the storage types."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import lamina
from operator_table import Case, bf16, boolean, const, f16, i64, table, tensor
from small_models import encode

STORAGE = [
    helper.tensor_dtype_to_np_dtype(code) for code in range(TensorProto.FLOAT8E4M3FN, TensorProto.INT2 + 1)
]
FLOATS = [dtype for dtype in STORAGE if "float" in dtype.name and "e8m0" not in dtype.name]


def in_float64(function):
    return lambda *arrays: function(*(each.astype(np.float64) for each in arrays)).astype(arrays[0].dtype)


test_halves = table(
    [
        Case("Conv", f16("n", 4, "h", "w"), const(f16(8, 4, 3, 3)), f16(8), attrs={"pads": [1, 1, 1, 1]}),
        Case("ConvTranspose", f16(2, 4, 5, 6), const(f16(4, 3, 2, 2)), attrs={"strides": [2, 2]}),
        *(
            Case("MatMul", kind("m", 40), const(kind(40, 9)), reference=in_float64(np.matmul))
            for kind in (f16, bf16)
        ),
        Case("Gemm", f16("m", 5), f16(7, 5), f16(7), attrs={"transB": 1, "alpha": 0.5}),
        Case(
            "GRU",
            f16(6, 2, 3),
            const(f16(1, 12, 3)),
            const(f16(1, 12, 4)),
            attrs={"hidden_size": 4},
            outputs=2,
        ),
        Case(
            "e = Gather(t, i)  r = Relu(e)  c = Concat<axis = 0>(p, r)  f = Transpose(c)  y = MatMul(r, f)",
            t=const(f16(9, 6)),
            i=i64("k", lo=0, hi=9),
            p=f16("n", 6),
        ),
    ]
)


def anything(dtype, *dims):
    count = 2 ** (ml_dtypes.finfo if "float" in dtype.name else ml_dtypes.iinfo)(dtype).bits
    return tensor(
        dtype, *dims, values=lambda rng, shape: rng.integers(count, size=shape, dtype=np.uint8).view(dtype)
    )


@pytest.mark.parametrize("dtype", STORAGE, ids=str)
def test_storage_types_move(dtype):
    rng = np.random.default_rng(0)
    x = anything(dtype, 4, 6).make(rng, {})
    mask = boolean(4, 6).make(rng, {})
    bits = x.view(np.uint8)
    for result, expected in (
        (lamina.ops.Transpose(x), bits.T),
        (lamina.ops.Concat([x, x[:, ::2]], axis=1), np.hstack([bits, bits[:, ::2]])),
        (lamina.ops.Gather(x, [3, 0]), bits[[3, 0]]),
        (lamina.ops.Pad(x, [1, 0, 0, 0], mode="edge"), bits[[0, 0, 1, 2, 3]]),
        (lamina.ops.Where(mask, x, x[::-1]), np.where(mask, bits, bits[::-1])),
    ):
        assert result.dtype == dtype
        np.testing.assert_array_equal(result.view(np.uint8), expected)
    for name in ("Add", "MatMul", "Max"):
        with pytest.raises(lamina.Error, match=dtype.name):
            lamina.ops.call(name, x[:, :4], x[:, :4])


@pytest.mark.parametrize("dtype", STORAGE, ids=str)
def test_every_stored_value_casts_exactly(dtype):
    x = anything(dtype, 4000).make(np.random.default_rng(0), {})
    wide = lamina.ops.Cast(x, to=TensorProto.FLOAT)
    np.testing.assert_array_equal(wide, x.astype(np.float32))
    again = lamina.ops.Cast(wide, to=helper.np_dtype_to_tensor_dtype(dtype), saturate=0)
    np.testing.assert_array_equal(again.astype(np.float32), wide)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_casts_to_small_floats_round_to_nearest_even(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)
    x = x[~np.isnan(x)]
    largest = float(ml_dtypes.finfo(dtype).max)
    for saturate, limited in ((0, x), (1, x.clip(-largest, largest))):
        result = lamina.ops.Cast(x, to=helper.np_dtype_to_tensor_dtype(dtype), saturate=saturate)
        np.testing.assert_array_equal(result.astype(np.float32), limited.astype(dtype).astype(np.float32))


def test_a_cast_to_four_bits_keeps_the_low_bits_of_any_integer():
    x = np.array([2**62 + 3, -1, 8], np.int64)
    assert lamina.ops.Cast(x, to=TensorProto.INT4).astype(int).tolist() == [3, -1, -8]


def test_halves_accumulate_in_float32_and_round_where_it_shows():
    model = lamina.load(
        encode("""(float16[n] x, float16[n] small) => (float16[n] y, bool[n] same, float[n] rounded) {
            more = Add(x, small)
            y = Sub(more, x)
            same = Equal(more, x)
            wide = Cast<to = 1>(more)
            half = Cast<to = 10>(wide)
            rounded = Cast<to = 1>(half)
        }""")
    )
    results = model.run({"x": np.float16([2048]), "small": np.float16([0.5])})
    assert [each.item() for each in results.values()] == [0.5, True, 2048]


def test_halves_are_rounded_on_their_way_to_a_whole_number_or_an_index():
    graph = """(float16[n] x, float16[n] k) => (float16[n] floor, float[n, 2] hot, int64[1] top) {
        one = Mul(x, k)
        floor = Floor(one)
        hot = OneHot(one, depth, values)
        largest, top = TopK(one, count)
    }"""
    model = lamina.load(encode(graph, depth=np.array(2), values=np.float32([0, 1]), count=np.array([1])))
    # The first product is just below 1 in float32.
    results = model.run({"x": np.float16([10, 1]), "k": np.float16([0.1, 1])})
    assert [each.tolist() for each in results.values()] == [[1, 1], [[0, 1], [0, 1]], [0]]


def test_outputs_that_are_left_out_stay_out_in_float32():
    graph = """(float16[2, 2] x, float16[2] one) => (float16[2, 1] y) {
        normal, "", "" = BatchNormalization<epsilon = 0.0>(x, one, one, one, one)
        y, "" = Split<axis = 1, num_outputs = 2>(normal)
    }"""
    results = lamina.load(encode(graph)).run({"x": np.float16([[2, 3], [4, 5]]), "one": np.float16([1, 1])})
    assert results["y"].tolist() == [[2], [4]]


def test_a_float16_product_is_fused_and_its_table_stays_small():
    graph = """(int64[n] i) => (float16[n, 64] y) {
        e = Gather(table, i)  p = MatMul(e, w)  s = Add(p, b)  y = Relu(s)
    }"""
    weights = {"table": (100_000, 64), "w": (64, 64), "b": (64,)}
    plan = lamina.load(
        encode(graph, **{name: np.ones(shape, np.float16) for name, shape in weights.items()})
    ).plan({"n": 8})
    assert plan["weight_bytes"] < 1.01 * 100_000 * 64 * 2
    assert not {"p", "s"} & plan["tensors"].keys()
