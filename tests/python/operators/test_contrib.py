"""ONNX Runtime's fused norms, activations and products. NumPy stands in where it has no CPU kernel."""

import math

import numpy as np

from operator_table import Case, const, f16, f32, i32, table


def contrib(op, *inputs, outputs=1, reference="ort", skip=None, **attrs):
    return Case(f"com.microsoft.{op}", *inputs, attrs=attrs, outputs=outputs, reference=reference, skip=skip)


X, VECTOR = f32("n", "s", 20), const(f32(20))
WITH_SUM = ["y", "", "", "sum"]
TABLE = const(f32(12, 20))
IDS = i32("n", "s", lo=0, hi=12)


def group_norm(channels_last, gated):
    def reference(x, gamma, beta, skip=None, bias=0):
        def last(array):
            return array if channels_last else np.moveaxis(array, 1, 3)

        total = last(x) + bias
        if skip is not None:
            total = total + (skip[:, None, None] if skip.ndim == 2 else last(skip))
        groups = total.reshape(*total.shape[:3], 4, 5)
        centered = groups - groups.mean((1, 2, 4), keepdims=True)
        y = (centered / np.sqrt((centered**2).mean((1, 2, 4), keepdims=True) + 1e-5)).reshape(total.shape)
        y = y * gamma + beta
        results = [y / (1 + np.exp(-y)) if gated else y] + ([] if skip is None else [total])
        return [result if channels_last else np.moveaxis(result, 3, 1) for result in results]

    return {"reference": reference, "groups": 4, "channels_last": channels_last, "activation": gated}


test_norms = table(
    [
        contrib("SkipLayerNormalization", X, X, VECTOR, VECTOR, VECTOR, outputs=WITH_SUM),
        contrib("SkipLayerNormalization", X, f32("s", 20), f32(20), epsilon=0.1),
        contrib("SkipLayerNormalization", X, X, VECTOR, outputs=4),
        contrib("SkipLayerNormalization", f16("n", "s", 20), f16(1, "s", 20), f16(20), None, f16(20)),
        contrib("SkipSimplifiedLayerNormalization", X, X, VECTOR, VECTOR, outputs=4),
        contrib("SkipSimplifiedLayerNormalization", f32("s", 20), f32("s", 20), VECTOR, outputs=WITH_SUM),
        Case("LayerNormalization", X, VECTOR, VECTOR, opset=12),
        Case("SimplifiedLayerNormalization", X, VECTOR, attrs={"epsilon": 0.1}),
        Case("SimplifiedLayerNormalization", f32("n", 3, 4), f32(3, 4), attrs={"axis": 1}, outputs=2),
        contrib(
            "EmbedLayerNormalization",
            IDS,
            IDS,
            TABLE,
            TABLE,
            TABLE,
            VECTOR,
            VECTOR,
            i32("n", "s", lo=0, hi=2),
            outputs=3,
        ),
        contrib(
            "EmbedLayerNormalization",
            IDS,
            None,
            TABLE,
            TABLE,
            None,
            VECTOR,
            VECTOR,
            None,
            i32(1, "s", lo=0, hi=12),
            outputs=2,
        ),
        contrib("GroupNorm", f32("n", "h", "w", 20), VECTOR, VECTOR, **group_norm(1, 1)),
        contrib("GroupNorm", f32("n", 20, "h", "w"), VECTOR, VECTOR, **group_norm(0, 0)),
        contrib(
            "SkipGroupNorm",
            f32("n", "h", 3, 20),
            VECTOR,
            VECTOR,
            f32("n", 20),
            VECTOR,
            outputs=2,
            **group_norm(1, 0),
        ),
        contrib(
            "SkipGroupNorm",
            f32("n", 20, "h", 3),
            VECTOR,
            VECTOR,
            f32("n", 20, "h", 3),
            outputs=2,
            **group_norm(0, 1),
        ),
    ]
)


def split_gelu(x, bias):
    left, right = np.split(x + bias, 2, -1)
    return left * right * (1 + np.vectorize(math.erf, [np.float32])(right / math.sqrt(2))) / 2


test_activations = table(
    [
        contrib("Gelu", X),
        contrib("BiasGelu", X, VECTOR),
        contrib("FastGelu", X),
        contrib("FastGelu", X, f32(20)),
        contrib("QuickGelu", X),
        contrib("QuickGelu", X, alpha=0.7),
        contrib("BiasAdd", X, VECTOR, X, reference=lambda x, bias, skip: x + bias + skip),
        contrib("BiasSplitGelu", X, VECTOR, reference=split_gelu),
    ]
)

IMAGE, FILTER = f32("n", 4, "h", "w"), const(f32(6, 4, 3, 3, lo=-0.3, hi=0.3))

test_products = table(
    [
        contrib("FusedMatMul", X, const(f32(7, 20)), transB=1, alpha=0.5),
        contrib("FusedMatMul", f32("n", 1, 5, "s"), f32(2, 5, "t"), transA=1),
        contrib(
            "FusedMatMul", f32("s", "n", 2, 5), f32("t", "n", 2, 5), transBatchA=1, transBatchB=1, transB=1
        ),
        contrib("FusedMatMul", f32(5), f32("n", 5, "t"), transA=1),
        contrib("FusedGemm", f32("n", 20), const(f32(7, 20)), const(f32(7)), transB=1, activation="Relu"),
        contrib(
            "FusedGemm",
            f32(5, "n"),
            f32(5, "t"),
            transA=1,
            alpha=0.5,
            activation="LeakyRelu",
            activation_alpha=0.3,
        ),
        contrib(
            "FusedConv", IMAGE, FILTER, const(f32(6)), f32("n", 6, "h", "w"), pads=[1] * 4, activation="Relu"
        ),
        contrib("FusedConv", IMAGE, FILTER, strides=[2, 1], activation="Clip", activation_params=[-0.5, 1.0]),
        contrib("FusedConv", IMAGE, FILTER, activation="HardSigmoid", activation_params=[0.3, 0.4]),
        contrib("FusedConv", IMAGE, FILTER, activation="LeakyRelu", activation_params=[0.3]),
    ]
)
