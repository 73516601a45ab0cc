"""Reductions, rankings, losses, segments and matrix products."""

import numpy as np
import tensorflow as tf

from input_specs import boolean, const, f16, f32, f64, feed, i8, i32, i64, u8
from tf_fixtures.row import Row

ops = tf.raw_ops
NUMERIC = [ops.Sum, ops.Mean, ops.Prod, ops.Max, ops.Min, ops.EuclideanNorm]
NANS = np.float32([[1, np.nan, 3, 3], [np.nan, 2, -1, -1], [np.nan] * 4, [np.inf, 0, -np.inf, 0]])
SORTED = [ops.SegmentSum, ops.SegmentMean, ops.SegmentProd, ops.SegmentMax, ops.SegmentMin]
UNSORTED = [ops.UnsortedSegmentSum, ops.UnsortedSegmentProd, ops.UnsortedSegmentMax, ops.UnsortedSegmentMin]
SPARSE = [ops.SparseSegmentSum, ops.SparseSegmentMean, ops.SparseSegmentSqrtN]
SPARSE_COUNTED = [
    ops.SparseSegmentSumWithNumSegments,
    ops.SparseSegmentMeanWithNumSegments,
    ops.SparseSegmentSqrtNWithNumSegments,
]
EITHER = (False, True)


def each(functions):
    return lambda **arguments: [function(**arguments) for function in functions]


def ascending(*dims):
    return i32(*dims, values=lambda rng, shape: np.sort(rng.integers(0, 6, shape)))


def running(x, axis):
    return [
        f(x=x, axis=axis, exclusive=e, reverse=r)
        for f in (ops.Cumsum, ops.Cumprod)
        for e in EITHER
        for r in EITHER
    ]


def layer_norm(x, gain, bias):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, bias, gain, 1e-3)


EXTREMES = each([ops.ArgMax, ops.ArgMin])

ROWS = [
    Row("reduce", each(NUMERIC), input=f32("n", 2, "m"), axis=[0, -1]),
    Row("reduce kept", each(NUMERIC), input=f64("n", 2), axis=0, keep_dims=True),
    Row("reduce nothing", each(NUMERIC), input=f32("n", 2), axis=np.int32([])),
    Row("reduce scalar", each(NUMERIC), input=f32(), axis=np.int32([])),
    Row("reduce int32", each(NUMERIC), input=i32("n", "m"), axis=1, skip={"m=0": "it divides by zero"}),
    Row("reduce int32 empty", each([ops.Sum, ops.Prod, ops.Max, ops.Min]), input=i32(2, 0), axis=1),
    Row("reduce uint8", each(NUMERIC[:5]), input=u8(2, 9, hi=255), axis=1),
    Row("reduce float16", each(NUMERIC), input=f16("n", 4), axis=1),
    Row("reduce NaN", each(NUMERIC), input=feed(NANS), axis=1),
    Row("reduce fed axes", ops.Sum, input=f32("n", 2, 3), axis=feed([2, 0]), unknown_dims=True),
    Row("reduce fed kept", ops.Max, input=f32("n", 2), axis=feed(-1), keep_dims=True, unknown_dims=True),
    Row(
        "reduce twice",
        lambda x: ops.Sum(input=x, axis=[1, -1]),
        f32("n", 2),
        reference=lambda x: tf.reduce_sum(x, 1),
    ),
    Row("reduce bad axis", ops.Sum, input=f32(2), axis=feed(1), error="axis"),
    Row("reduce sizes", lambda x: tf.range(tf.reduce_prod(tf.shape(x))), f32("n", "m")),
    Row("All Any", each([ops.All, ops.Any]), input=boolean("n", "m"), axis=0),
    Row("arg", EXTREMES, input=f32("n", "m"), dimension=-1),
    Row("arg ties", EXTREMES, input=i32("n", 5, lo=0, hi=2), dimension=0, output_type=tf.int32),
    Row("arg bool", EXTREMES, input=boolean(4, "n"), dimension=feed(1), unknown_dims=True),
    Row("arg NaN", EXTREMES, input=feed(NANS), dimension=1),
    Row("running", running, f32("n", 3), 0),
    Row("running int32", running, i32(2, "n"), feed(-1), unknown_dims=True),
    Row("L2Loss", ops.L2Loss, t=f32("n", 3)),
    Row("layer norm", layer_norm, f32("n", 2, 8), const(f32(8)), const(f32(8))),
    Row("TopKV2", ops.TopKV2, input=i32("n", "m", lo=0, hi=4), k=3),
    Row(
        "TopKV2 unsorted",
        ops.TopKV2,
        input=f32("n", "m"),
        k=6,
        sorted=False,
        sizes=[{"m": m} for m in (6, 7, 40)],
    ),
    Row("TopKV2 unsorted ties", ops.TopKV2, input=i32("n", hi=-5), k=5, sorted=False, sizes={"n": 20}),
    Row("TopKV2 fed", ops.TopKV2, input=f32("n"), k=feed(2), index_type=tf.int64, unknown_dims=True),
    Row("NthElement", lambda x: [ops.NthElement(input=x, n=2, reverse=r) for r in EITHER], f32("n", "m")),
    Row("InTopK", ops.InTopK, predictions=f32("n", "m"), targets=i32("n", lo=-1, hi=8), k=3, sizes={"n": 12}),
    Row(
        "InTopKV2",
        ops.InTopKV2,
        predictions=feed(np.float32([[1, 1, 0], [0, 2, np.inf], [0, 1, 2]])),
        targets=feed([1, 2, 1]),
        k=feed(1),
    ),
    Row("cross entropy", ops.SoftmaxCrossEntropyWithLogits, features=f32("n", "m"), labels=f32("n", "m")),
    Row("cross entropy broadcast", ops.SoftmaxCrossEntropyWithLogits, features=f32(1, 4), labels=f32(3, 4)),
    Row(
        "sparse entropy",
        ops.SparseSoftmaxCrossEntropyWithLogits,
        features=f32("n", "m"),
        labels=i32("n", lo=0, hi="m"),
    ),
    Row(
        "bad label",
        ops.SparseSoftmaxCrossEntropyWithLogits,
        features=f32(2, 3),
        labels=feed([0, 3]),
        error="label",
    ),
    Row(
        "segments",
        each(SORTED),
        data=f32("n", 2),
        segment_ids=ascending("n"),
        sizes={"n": 7},
        unknown_dims=True,
    ),
    Row("segments int32", each(SORTED), data=i32(5, "n"), segment_ids=[1, 1, 1, 3, 3]),
    Row("segments infinite", each(SORTED), data=feed([-np.inf, np.inf]), segment_ids=[0, 2]),
    Row(
        "unsorted infinite", each(UNSORTED), data=feed([-np.inf, np.inf]), segment_ids=[0, 2], num_segments=3
    ),
    Row("segments unsorted", ops.SegmentSum, data=f32(3), segment_ids=feed([1, 0, 1]), error="sorted"),
    *(
        Row(
            f"unsorted {data.dtype}",
            each(UNSORTED),
            data=data,
            segment_ids=i32("n", 2, lo=-2, hi=4),
            num_segments=5,
        )
        for data in (f32("n", 2, 3), f16("n", 2), i64("n", 2), u8("n", 2))
    ),
    Row(
        "unsorted scalar",
        each(UNSORTED),
        data=f32("n"),
        segment_ids=feed(1),
        num_segments=feed(3),
        unknown_dims=True,
    ),
    Row(
        "unsorted beyond",
        ops.UnsortedSegmentSum,
        data=f32(2),
        segment_ids=feed([0, 2]),
        num_segments=2,
        error="below",
    ),
    Row(
        "sparse",
        each(SPARSE),
        data=f32(4, 2),
        indices=i32("n", lo=0, hi=4),
        segment_ids=ascending("n"),
        sizes={"n": 7},
        unknown_dims=True,
    ),
    Row(
        "sparse counted",
        each(SPARSE_COUNTED),
        data=f32(4, 2),
        indices=i64("n", lo=0, hi=4),
        segment_ids=ascending("n"),
        num_segments=7,
    ),
    Row(
        "sparse negative",
        ops.SparseSegmentSum,
        data=f32(4),
        indices=feed([-1]),
        segment_ids=[0],
        error="negative",
    ),
    Row("Bincount", ops.Bincount, arr=i32("n", 3, lo=0), size=6, weights=np.int32([])),
    Row(
        "Bincount weights",
        ops.Bincount,
        arr=i32("n", lo=0),
        size=feed(7, np.int32),
        weights=f32("n"),
        unknown_dims=True,
    ),
    Row(
        "Bincount negative",
        ops.Bincount,
        arr=feed([1, -1], np.int32),
        size=6,
        weights=np.int32([]),
        error="negative",
    ),
    Row("DenseBincount", ops.DenseBincount, input=i32("n", 5, lo=0), size=6, weights=f32("n", 5)),
    Row(
        "DenseBincount binary",
        ops.DenseBincount,
        input=i32("n", lo=0, hi=3),
        size=4,
        weights=np.float32([]),
        binary_output=True,
    ),
    Row("histogram", ops.HistogramFixedWidth, values=f32("n", 9), value_range=feed([-1.0, 1.5]), nbins=4),
    Row("MatMul", ops.MatMul, a=f32("n", "k"), b=f32("k", 2)),
    Row(
        "MatMul transposed", ops.MatMul, a=f32(4, "n"), b=const(f32(5, 4)), transpose_a=True, transpose_b=True
    ),
    Row("MatMul int32", ops.MatMul, a=i32("n", 3), b=i32(2, 3), transpose_b=True),
    Row("BatchMatMul", ops.BatchMatMul, x=f64("n", 3, 2), y=f64("n", 3, 2), adj_x=True),
    Row("BatchMatMulV2", ops.BatchMatMulV2, x=f32("n", 1, 2, 3), y=f32(2, "m", 3), adj_y=True),
    Row(
        "BatchMatMulV3",
        ops.BatchMatMulV3,
        x=i8("n", 2, 3, lo=-99, hi=99),
        y=i8(3, 2, lo=-99, hi=99),
        Tout=tf.int32,
    ),
    Row("Einsum", lambda x, w: tf.einsum("abc,cde->abde", x, w), f32("n", 2, 3), const(f32(3, 2, 2))),
    Row(
        "Einsum ellipsis", lambda x, y: tf.einsum("...ij,...kj->...ki", x, y), f32("n", 2, 3), f32(1, "m", 3)
    ),
    Row("Einsum diagonal", lambda x: ops.Einsum(inputs=[x], equation="iij->ji"), f32("n", "n", 2)),
    Row("BiasAdd", ops.BiasAdd, value=f32("n", 2, "c"), bias=f32("c")),
    Row("BiasAdd NCHW", ops.BiasAdd, value=f32("n", 3, 2, 3), bias=const(f32(3)), data_format="NCHW"),
    Row("BiasAddV1", ops.BiasAddV1, value=i32("n", 3), bias=i32(3)),
    Row("Cross", ops.Cross, a=f32("n", 3), b=f32("n", 3)),
]
