"""Products and convolutions of quantised tensors.

ONNX Runtime's products of uint8 and int8 saturate on some CPUs, so those have other references.
"""

import numpy as np

from operator_table import Case, const, f16, f32, i8, i32, table, u8

MS = "com.microsoft."
SIZES = [{}, {"m": 50, "k": 71, "n": 83}]


def scales(*dims):
    return f32(*dims, lo=0.01, hi=0.02)


def full(*dims):
    return u8(*dims, lo=0, hi=256)


def signed(*dims):
    return i8(*dims, lo=-128, hi=128)


def exact(a, b, a_zero=0, b_zero=0):
    a_zero = np.reshape(a_zero, (-1, 1)) if np.ndim(a_zero) == 1 else a_zero
    return np.matmul(a.astype(np.int32) - a_zero, b.astype(np.int32) - b_zero)


def requantized(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    scaled = exact(a, b, a_zero, b_zero).astype(np.float32) * (a_scale * b_scale / y_scale)
    limits = np.iinfo(y_zero.dtype)
    return np.clip(np.rint(scaled) + y_zero, limits.min, limits.max).astype(y_zero.dtype)


def scaled_product(tail, **operands):
    return Case(
        f"p = MatMulInteger(a, b, az, bz)  f = Cast<to=1>(p)  m = Mul(f, s)  {tail}",
        **{"a": full("b", "m", 40), "b": const(full(40, 70)), "az": full(), "bz": const(full(70))},
        **{"s": f32(70, lo=1e-5, hi=2e-5)} | operands,
        id=tail,
    )


test_matmul = table(
    [
        *(
            Case("MatMulInteger", a("m", "k"), b("k", "n"), a("m"), b("n"), sizes=SIZES, reference=exact)
            for a in (full, signed)
            for b in (full, signed)
        ),
        Case(
            "MatMulInteger", full("m", 333), const(signed(333, 150)), sizes=[{}, {"m": 401}], reference=exact
        ),
        Case("MatMulInteger", full("b", "m", 9), const(full(9, 20)), full(), const(full()), id="packed"),
        Case(
            "MatMulInteger",
            *(full("b", 1, "m", 9), signed("h", 9, "n"), full("b", 1, "m", 1), signed("h", 1, "n")),
            reference=exact,
            id="batches",
        ),
        Case("MatMulInteger", full("k"), full("b", "k", 3), reference=exact, id="row"),
        Case("MatMulInteger", full("m", "k"), full("k"), reference=exact, id="column"),
        Case(
            "QLinearMatMul",
            *(full("m", 30), scales(), full(), const(full(30, 70)), const(scales(70)), const(full(70))),
            *(0.2, np.uint8(121)),
        ),
        Case(
            "QLinearMatMul",
            *(signed("m", "k"), scales("m", 1), signed("m", 1), signed("k", "n"), scales("n"), signed("n")),
            *(0.2, np.int8(-5)),
            sizes=SIZES,
            reference=requantized,
            id="scales-by-row",
        ),
        Case(
            MS + "DynamicQuantizeMatMul", f32(2, "m", 30), const(full(30, 20)), scales(20), full(20), f32(20)
        ),
        Case(
            MS + "MatMulIntegerToFloat",
            full("m", 30),
            full(30, 20),
            scales(),
            scales(20),
            full(),
            None,
            f32(20),
        ),
        Case(
            MS + "QGemm",
            *(
                full("m", 30),
                0.02,
                full(),
                const(full(20, 30)),
                scales(20),
                full(20),
                i32(20, lo=-999, hi=999),
            ),
            *(0.3, np.uint8(99)),
            attrs={"transB": 1},
        ),
        Case(
            MS + "QGemm",
            *(full(30, "m"), 0.02, full(), full(30, 20), scales(), full(), i32("m", 20, lo=-999, hi=999)),
            attrs={"transA": 1, "alpha": 0.7},
        ),
        scaled_product("t = Add(c, m)  y = Gelu(t)", c=f32(70)),
        scaled_product("t = Add(m, c)  u = Add(t, r)  y = Relu(u)", c=f32(1, 70), r=f32("b", "m", 70)),
        scaled_product("t = Relu(m)  y = Add(t, c)", c=f32(70)),
        scaled_product("y = Add(m, c)", s=scales("m", 1), c=f32("b", 1, 1)),
    ]
)

NO_WINDOW = {f"{dim}={size}": "no window" for dim in "hw" for size in (0, 1)}
IMAGES = {"sizes": [{"h": 9, "w": 20}], "refuses": NO_WINDOW, "skip": NO_WINDOW}


def qlinear_conv(inputs, filter, op="QLinearConv", **attrs):
    outputs = filter[0]
    x = full("n", "h", "w", inputs) if attrs.get("channels_last") else full("n", inputs, "h", "w")
    weights = const(full(*filter)), const(scales(outputs)), np.uint8(119)
    bias = const(i32(outputs, lo=-9999, hi=9999))
    return Case(op, x, 0.02, np.uint8(131), *weights, 0.2, np.uint8(111), bias, attrs=attrs, **IMAGES)


test_conv = table(
    [
        Case("ConvInteger", full("n", 5, "h", "w"), full(18, 5, 3, 2), full(), full(), **IMAGES),
        Case(
            "ConvInteger",
            *(signed(2, 6, 11), const(signed(20, 3, 3)), signed(), const(signed())),
            attrs={"group": 2, "pads": [3, 1], "dilations": [2]},
            reference="onnx",
            id="groups",
        ),
        Case("ConvInteger", full(1, 3, 5, 6, 7), const(full(4, 3, 2, 3, 2)), full(), attrs={"pads": [1] * 6}),
        Case(
            "ConvInteger",
            *(full("n", 9, "h", "w"), const(full(9, 1, 3, 3)), full(), full()),
            attrs={"group": 9, "auto_pad": "SAME_UPPER"},
            id="depthwise",
            **IMAGES,
        ),
        qlinear_conv(3, [70, 3, 3, 3], pads=[1, 2, 1, 0], strides=[2, 2]),
        qlinear_conv(40, [24, 40, 1, 1]),
        qlinear_conv(20, [20, 1, 3, 3], group=20, pads=[1, 1, 1, 1]),
        qlinear_conv(80, [6, 40, 3, 3], group=2),
        qlinear_conv(8, [20, 8, 2, 2], op=MS + "QLinearConv", channels_last=1),
        Case(
            "p = ConvInteger(x, k, z)  f = Cast<to=1>(p)  m = Mul(f, s)  t = Add(m, c)  y = Relu(t)",
            **{"x": full("n", 4, "h", "w"), "k": const(full(20, 4, 2, 2)), "z": full()},
            **{"s": scales(), "c": f32(1, 20, 1, 1)},
            **IMAGES,
        ),
    ]
)


def nbits(bits, block, depth, zeros=None, floats=f32, weight=const):
    blocks, columns = -(-depth // block), 150

    def fields(packed):
        unpacked = packed.reshape(columns, -1, 1) >> np.arange(0, 8, bits) & (2**bits - 1)
        return unpacked.reshape(columns, -1)

    def reference(a, b, scale, zero, groups, bias):
        if zero is None:
            zero = 2 ** (bits - 1)
        elif zero.dtype == np.uint8:
            zero = fields(zero)[:, :blocks, None]
        else:
            zero = zero[..., None]
        weights = (fields(b).reshape(columns, blocks, block) - zero) * scale.reshape(columns, blocks, 1)
        return (a @ weights.reshape(columns, -1)[:, :depth].T.astype(np.float64) + bias).astype(a.dtype)

    zero_points = {
        "packed": full(columns, -(-blocks * bits // 8)),
        "float": floats(columns, blocks, lo=0, hi=3),
    }
    return Case(
        MS + "MatMulNBits",
        floats("b", "m", depth),
        weight(full(columns, blocks, block * bits // 8)),
        weight(floats(columns * blocks, lo=0.1 / 2**bits, hi=0.2 / 2**bits)),
        zeros and weight(zero_points[zeros]),
        None,
        weight(floats(columns)),
        attrs={"K": depth, "N": columns, "bits": bits, "block_size": block},
        sizes=[{"b": 2, "m": 2}, {"b": 1, "m": 1}, {"m": 20}],
        reference="ort" if bits == 4 and floats is f32 else reference,
        id=f"{bits}-bits-{block}-{zeros}",
    )


test_nbits = table(
    [
        *(nbits(bits, 32, 150, zeros) for bits in (2, 4, 8) for zeros in (None, "packed", "float")),
        nbits(4, 16, 37, "packed", weight=lambda operand: operand),
        nbits(4, 128, 2100),
        nbits(4, 64, 128, "float", floats=f16),
    ]
)


def quantized_lstm(directions, *per_gate):
    scale, zero = (
        const(f32(directions, *per_gate, lo=0.002, hi=0.004)),
        const(np.zeros((directions, *per_gate), np.int8)),
    )
    weights = (const(i8(directions, size, 16, lo=-60, hi=60)) for size in (5, 4))
    return Case(
        MS + "DynamicQuantizeLSTM",
        *(
            f32("t", "n", 5),
            *weights,
            const(f32(directions, 32)),
            None,
            None,
            None,
            None,
            scale,
            zero,
            scale,
            zero,
        ),
        attrs={"hidden_size": 4, "direction": ["forward", "bidirectional"][directions - 1]},
        outputs=3,
        atol=0.01,  # ONNX Runtime also quantises the inputs and the states.
        skip={edge: "ONNX Runtime crashes on an empty input" for edge in ("t=0", "n=0")},
    )


test_lstm = table([quantized_lstm(1), quantized_lstm(2, 16)])
