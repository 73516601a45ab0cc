"""Quantising and dequantising, and the operators that do both around a float one."""

import ml_dtypes
import numpy as np
from onnx import TensorProto

from operator_table import Case, boolean, const, f16, f32, i8, i16, i32, i64, table, tensor, u8, u16

MS = "com.microsoft."
LONG = [{}, {"n": 1100}]


def scales(*dims):
    return f32(*dims, lo=0.01, hi=0.05)


def full(*dims):
    return u8(*dims, lo=0, hi=256)


def signed(*dims):
    return i8(*dims, lo=-128, hi=128)


def halves(*dims):
    return f32(*dims, values=lambda rng, shape: rng.integers(-600, 600, shape) / 2)


def divide_in_bfloat16(x, scale, zero):
    quotient = x.astype(ml_dtypes.bfloat16) / scale.astype(ml_dtypes.bfloat16)
    return np.clip(np.rint(quotient.astype(np.float32)) + zero, -128, 127).astype(np.int8)


PAIR = (np.float32(0.03), np.uint8(121))
PER_AXIS = {"attrs": {"axis": 1}, "sizes": [{}, {"c": 37}]}
BLOCKS = {"attrs": {"axis": 1, "block_size": 4}, "sizes": [{"c": 16}, {"c": 35}], "reference": "onnx"}
NARROW = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
NARROW += ["int4", "uint4", "int2", "uint2"]

test_quantize = table(
    [
        Case("QuantizeLinear", f32("m", "n", lo=-9, hi=9), *PAIR, sizes=LONG, opset=10),
        Case("QuantizeLinear", halves("n"), 1.0, np.int8(-3), sizes=LONG, id="ties"),
        Case("QuantizeLinear", halves("n"), [1.0], sizes=LONG, id="no-zero-point"),
        Case("QuantizeLinear", np.array([np.inf, -np.inf, 1e30, -1e30, -0.0], np.float32), scales(), full()),
        Case("QuantizeLinear", f32("n", "c", "w"), scales("c"), signed("c"), **PER_AXIS),
        Case("QuantizeLinear", f32("n", "c"), scales("n", "(c+3)//4"), full("n", "(c+3)//4"), **BLOCKS),
        Case("QuantizeLinear", halves("n"), 0.004, np.int16(-7), sizes=LONG, id="int16"),
        Case(
            "QuantizeLinear", halves("n"), 0.004, attrs={"output_dtype": TensorProto.UINT16}, reference="onnx"
        ),
        Case("QuantizeLinear", f16("n"), np.float16(0.013), np.int8(2), sizes=LONG, reference="onnx"),
        Case(
            "QuantizeLinear",
            f32("n"),
            0.013,
            np.int8(2),
            attrs={"precision": TensorProto.BFLOAT16},
            opset=23,
            sizes=LONG,
            reference=divide_in_bfloat16,
        ),
        Case(MS + "QuantizeLinear", f32("n", "c"), scales("c"), u16("c"), **PER_AXIS),
        *(
            Case(
                "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)",
                x=f32("n", lo=-3, hi=3),
                s=0.3,
                z=np.zeros((), getattr(ml_dtypes, name)),
                opset=25,
                sizes=[{"n": 200}],
                reference="onnx",
                id=name,
            )
            for name in NARROW
        ),
        Case(
            "DynamicQuantizeLinear",
            f32("m", "n"),
            outputs=3,
            sizes=LONG,
            skip={"m=0": "empty", "n=0": "empty"},
        ),
        Case("DynamicQuantizeLinear", f32(40, lo=1, hi=3), outputs=3, id="positive"),
        Case("DynamicQuantizeLinear", f32(40, lo=-3, hi=-1), outputs=3, id="negative"),
        Case("DynamicQuantizeLinear", f32(40, lo=0, hi=0), outputs=3, id="zeros"),
    ]
)


def looked_up(axis, gathered, numbers, block=0):
    return Case(
        f"t = DequantizeLinear<axis={axis}, block_size={block}>(q, s, z)  y = Gather<axis={gathered}>(t, i)",
        q=const(full(50, 40)),
        s=const(scales(*numbers)),
        z=const(full(*numbers)),
        i=i64("b", "n", lo=-40, hi=40),
        id=f"table-{axis}-{gathered}-{block}",
    )


test_dequantize = table(
    [
        Case("DequantizeLinear", full("m", "n"), *PAIR, sizes=LONG, opset=10),
        Case("DequantizeLinear", signed("n", "c", "w"), scales("c"), signed("c"), **PER_AXIS),
        Case("DequantizeLinear", signed("n", "c", 3), scales("n", "(c+3)//4", 3), **BLOCKS),
        Case("DequantizeLinear", i32("n", "c", lo=-(10**9), hi=10**9), scales("c"), **PER_AXIS),
        Case("DequantizeLinear", i16("n", lo=-30000, hi=30000), scales(), i16(), sizes=LONG),
        Case("DequantizeLinear", full("n"), np.float16(0.1), np.uint8(3), id="float16"),
        Case(MS + "DequantizeLinear", full("n", "c"), scales("c"), full("c"), **PER_AXIS),
        looked_up(0, 0, []),
        looked_up(0, 0, [50]),
        looked_up(1, 0, [40]),
        looked_up(0, 1, [50]),
        looked_up(1, 0, [50, 3], block=16),
        looked_up(1, 1, [50, 3], block=16),
    ]
)

OTHER = (np.float32(0.05), np.uint8(100))
# ONNX Runtime orders the float arithmetic in another way, so a result near a tie may differ by one.
NEAR = {"atol": 1, "rtol": 0}

test_wrapped = table(
    [
        Case(MS + "QLinearAdd", full("m", "n"), *PAIR, full("n"), *OTHER, *OTHER, **NEAR),
        Case(MS + "QLinearMul", signed(3, "n"), 0.02, i8(), signed(3, 1), 0.01, i8(), 0.03, i8(), **NEAR),
        Case(MS + "QLinearSigmoid", full("n"), *PAIR, 1 / 256, np.uint8(0), **NEAR),
        Case(MS + "QLinearLeakyRelu", full("n"), *PAIR, *OTHER, attrs={"alpha": 0.2}, **NEAR),
        *(
            Case(
                MS + "QLinearSoftmax",
                *(full("n", 4, 5), *PAIR, 1 / 256, np.uint8(0)),
                attrs={"axis": 1, "opset": opset},
                **NEAR,
            )
            for opset in (11, 13)
        ),
        Case(
            MS + "QLinearConcat",
            *OTHER,
            full("n", 3),
            *PAIR,
            full("n", 5),
            *OTHER,
            attrs={"axis": 1},
            **NEAR,
        ),
        Case(MS + "QLinearWhere", boolean("n"), full(3, "n"), *PAIR, full(3, 1), *OTHER, *OTHER, **NEAR),
        *(
            Case(MS + op, full(2, 6, 7, 8), *PAIR, *OTHER, attrs=attrs | {"channels_last": last}, **NEAR)
            for last in (0, 1)
            for op, attrs in [
                ("QLinearGlobalAveragePool", {}),
                ("QLinearAveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 0], "strides": [2, 1]}),
            ]
        ),
    ]
)

test_max_pool = table(
    Case(
        "MaxPool",
        make("n", 37, 7, 8),
        attrs={"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "strides": [2, 1]},
    )
    for make in (full, signed)
)


def gather_blocks(data, numbers, zeros, **attrs):
    operands = const(data), i64("b", "n", lo=-20, hi=20), const(scales(*numbers)), zeros and const(zeros)
    return Case(MS + "GatherBlockQuantized", *operands, attrs={"block_size": 16} | attrs)


def nibbles(*dims):
    return tensor(ml_dtypes.int4, *dims, values=lambda rng, shape: rng.integers(-8, 8, shape))


test_gather_blocks = table(
    [
        gather_blocks(full(20, 24), [20, 3], full(20, 2)),
        gather_blocks(full(20, 24), [20, 3], None),
        gather_blocks(full(20, 40), [20, 3], full(20, 3), bits=8),
        gather_blocks(nibbles(20, 40), [20, 3], nibbles(20, 3)),
        gather_blocks(nibbles(20, 40), [2, 40], None, quantize_axis=0),
        gather_blocks(nibbles(20, 40), [2, 40], None, quantize_axis=0, gather_axis=1),
    ]
)
