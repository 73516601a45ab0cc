"""Softmax and the normalisations."""

import numpy as np

from operator_table import Case, const, f16, f32, f64, feed, table, tensor

LONG = [{"a": 2, "b": 5, "c": 37}, {"a": 2, "b": 1100, "c": 3}, {"a": 1, "b": 4, "c": 1100}]

test_softmax = table(
    [
        *(
            Case(op, f32("a", "b", "c", lo=-30, hi=30), attrs={"axis": axis}, sizes=LONG)
            for op in ("Softmax", "LogSoftmax", "Hardmax")
            for axis in (0, 1, -1)
        ),
        *(Case(op, kind("a", "b")) for op in ("Softmax", "LogSoftmax") for kind in (f16, f64)),
        Case(
            "Softmax",
            feed([[1e4, 1e4 - 1, -np.inf], [-3e38, -3e38, -3e38], [np.nan, 0, 1]]),
            reference="onnx",
        ),
        *(
            Case("LpNormalization", f32("a", "b", "c"), attrs={"axis": axis, "p": p}, sizes=LONG)
            for axis in (1, -1)
            for p in (1, 2)
        ),
        Case("LpNormalization", feed([[0.0, 0], [3, 4]])),
    ]
)

test_layer_normalization = table(
    [
        Case("LayerNormalization", f32("a", "b", "c"), f32("c"), f32("c"), sizes=LONG),
        Case("LayerNormalization", f32("a", "b", 384), const(f32(384)), attrs={"epsilon": 0.1}),
        Case(
            "LayerNormalization",
            *(f32("a", 7, 9), f32(7, 9), f32(7, 9)),
            attrs={"axis": 1},
            outputs=3,
        ),
        Case("LayerNormalization", f32("a", 9), f32(9), outputs=["y", "", "deviation"]),
        Case("LayerNormalization", f32("a", "b", 6), f32("a", 1, 6), f32(1), reference="onnx"),
        Case("LayerNormalization", f32("a", 64, lo=999, hi=1001), f32(64), reference="onnx", atol=1e-3),
        *(Case("LayerNormalization", kind("a", 9), kind(9), kind(9), rtol=1e-2) for kind in (f16, f64)),
        Case("RMSNormalization", f32("a", "b", "c"), f32("c"), opset=23, sizes=LONG),
        Case("RMSNormalization", f32("a", 4, 5), f32(5), attrs={"axis": 1}, opset=23, reference="onnx"),
    ]
)


def batch_parameters(kind, channels):
    return (*(const(kind(channels)) for _ in range(3)), const(kind(channels, lo=0.1)))


IMAGES = [{"h": 7, "w": 9}, {"h": 40, "w": 33}]

test_channel_normalization = table(
    [
        Case("BatchNormalization", f32("n", 19, "h", "w"), *batch_parameters(f32, 19)),
        Case("BatchNormalization", f32("n", "c"), f32("c"), f32("c"), f32("c"), f32("c", lo=0.1)),
        Case("BatchNormalization", f16("n", 3, "w"), *batch_parameters(f16, 3)),
        Case(
            "BatchNormalization",
            *(f32(4, 3, 5), *batch_parameters(f32, 3)),
            attrs={"training_mode": 1},
            outputs=3,
            reference="onnx",
        ),
        Case("InstanceNormalization", f32("n", 19, "h", "w"), const(f32(19)), const(f32(19)), sizes=IMAGES),
        Case("InstanceNormalization", f32("n", "c", 6), f32("c"), f32("c"), attrs={"epsilon": 0.01}),
        Case("InstanceNormalization", f16("n", 3, 30), f16(3), f16(3)),
        *(
            Case(
                "GroupNormalization",
                *(f32("n", 12, "h", "w"), const(f32(12)), const(f32(12))),
                attrs={"num_groups": groups},
                sizes=IMAGES,
                reference="onnx",
            )
            for groups in (1, 3, 12)
        ),
        Case("MeanVarianceNormalization", f32("n", 3, "h", "w"), reference="onnx"),
        Case("MeanVarianceNormalization", f32("n", 9), attrs={"axes": [1]}),
        Case("LRN", f32("n", "c", "h", 4), attrs={"size": 5, "alpha": 0.5, "beta": 0.6, "bias": 2.0}),
        Case(
            "LRN",
            f32("n", 3),
            attrs={"size": 2, "alpha": 2.0, "beta": 1.0},
            reference=lambda x: x / (1 + x**2 + np.pad(x[:, 1:] ** 2, [(0, 0), (0, 1)])),
        ),
    ]
)


def exported_group_norm(image, groups):
    """As PyTorch writes it."""
    return Case(
        "grouped = Reshape(x, form)  normal = InstanceNormalization<epsilon = 0.01>(grouped, gain, bias)"
        "  dims = Shape(x)  y = Reshape(normal, dims)",
        x=image,
        form=[0, groups, -1],
        gain=const(tensor(image.dtype, groups)),
        bias=const(tensor(image.dtype, groups)),
        sizes={"h": 6, "w": 10},
    )


test_exported_group_norm = table(
    [
        *(exported_group_norm(f32("n", 12, "h", "w"), groups) for groups in (1, 3, 12)),
        exported_group_norm(f16(2, 4, 9), 2),  # ONNX Runtime crashes on an empty float16 input.
        exported_group_norm(f32("n", 3, 4, "w"), 2),  # These groups do not hold whole channels.
    ]
)


def spelled_out_norm(axis, centred, gain):
    """It is fused into one of Lamina's own norms."""
    centre = "mean = ReduceMean(x, axes)  d = Sub(x, mean)" if centred else "d = Identity(x)"
    return Case(
        f"{centre}  square = Mul(d, d)  variance = ReduceMean(square, axes)  safe = Add(variance, epsilon)"
        "  deviation = Sqrt(safe)  normal = Div(d, deviation)  y = Mul(normal, gain)",
        x=f32("n", 20, "w", 20),
        axes=[axis],
        epsilon=0.01,
        gain=const(gain),
    )


test_fused_norms = table(
    [
        spelled_out_norm(axis, centred, gain)
        for axis, gain in [(-1, f32(20)), (1, f32(20, 1, 1))]
        for centred in (True, False)
    ]
)
