"""Gathers, scatters, searches and diagonals."""

import numpy as np
import tensorflow as tf

from input_specs import boolean, f32, f64, feed, i16, i32, i64, u8
from tf_fixtures.row import Row

ops = tf.raw_ops
OPEN = {"unknown_dims": True}
ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")
NANS = feed([1.0, np.nan, 0.0, np.nan, -0.0, 1.0])


def fed(*values):
    return feed(np.array(values, np.int32))


def shuffled(rng, shape):
    return rng.permutation(shape[0])


def ascending(rng, shape):
    return np.sort(rng.integers(-4, 5, shape))


def scatters(x, indices, updates):
    kinds = (ops.TensorScatterAdd, ops.TensorScatterSub, ops.TensorScatterMin, ops.TensorScatterMax)
    return [kind(tensor=x, indices=indices, updates=updates) for kind in kinds]


def partition_and_stitch(x, parts):
    pieces = tf.dynamic_partition(x, parts, 3)
    places = tf.dynamic_partition(tf.range(tf.shape(x)[0]), parts, 3)
    return *pieces, tf.dynamic_stitch(places, [piece + index for index, piece in enumerate(pieces)])


INDICES = [
    Row("gather_v1", ops.Gather, params=f32("n", 2), indices=i64("k", 2, lo=0, hi="n")),
    Row("gather", tf.gather, f32("m", "n", 2), i16("k", lo=0, hi="n"), axis=-2),
    Row("gather_scalar", tf.gather, f32("n", 2), i32(lo=0, hi="n")),
    Row("gather_dims", lambda x: tf.ones(tf.gather(tf.shape(x), [1, 0, 1])), f32("n", "m")),
    Row(
        "gather_batch",
        ops.GatherV2,
        params=f32("b", 2, "n", 3),
        indices=i32("b", "k", 2, lo=0, hi="n"),
        axis=2,
        batch_dims=1,
    ),
    Row(
        "gather_batch_only",
        ops.GatherV2,
        params=f32("b", 2, 4),
        indices=i32("b", 2, lo=0, hi=4),
        axis=-1,
        batch_dims=2,
    ),
    Row(
        "gather_batch_negative",
        ops.GatherV2,
        params=f32("b", 4),
        indices=i32("b", 2, lo=0, hi=4),
        axis=1,
        batch_dims=-1,
    ),
    Row("gather_negative", tf.gather, f32(3), fed(0, -1), error="index"),
    Row("gather_nd", tf.gather_nd, f32(3, 4, "c"), i32("k", 2, 2, lo=0, hi=3)),
    Row("gather_nd_whole", tf.gather_nd, f32("n", 2), i32(2, 0)),
    Row("gather_nd_negative", tf.gather_nd, f32(3, 2), fed([0, -1]), error="index -1"),
    Row(
        "scatter_nd",
        lambda indices, updates: tf.scatter_nd(indices, updates, [3, 4, 2]),
        i32("k", 2, lo=0, hi=3),
        f32("k", 2),
        sizes={"k": 12},
    ),
    Row("scatter_nd_fed", tf.scatter_nd, i32("k", 1, lo=0, hi=3), i32("k"), fed(4), **OPEN),
    Row("scatter_update", tf.tensor_scatter_nd_update, f32(4, "c"), fed([3], [0]), f32(2, "c")),
    Row("scatter_combined", scatters, f32("n", 2), i64("k", 1, lo=0, hi="n"), f32("k", 2)),
    Row("scatter_negative", tf.tensor_scatter_nd_update, f32(4), fed([-1]), f32(1), error="index -1"),
    Row(
        "sparse_to_dense",
        ops.SparseToDense,
        sparse_indices=fed([0, 1], [2, 0]),
        output_shape=[3, 2],
        sparse_values=f32(2),
        default_value=f32(),
    ),
    Row(
        "sparse_to_dense_list",
        ops.SparseToDense,
        sparse_indices=fed(1, 3),
        output_shape=fed(5),
        sparse_values=i32(),
        default_value=0,
        **OPEN,
    ),
    Row(
        "one_hot",
        lambda x, on: [tf.one_hot(x, 4, on, -1.0, axis) for axis in (-1, 0, 1)],
        i32("n", 2, lo=-2, hi=6),
        f32(),
    ),
    Row(
        "one_hot_fed",
        lambda x, depth: tf.one_hot(x, depth, True, False),
        u8("n", hi=4),
        feed(np.int32(3)),
        **OPEN,
    ),
    Row("invert_permutation", tf.math.invert_permutation, i32("n", values=shuffled), sizes={"n": 9}),
    Row("invert_repeats", tf.math.invert_permutation, fed(1, 1, 0), error="index"),
    Row(
        "partition_and_stitch",
        partition_and_stitch,
        f32("n", 2),
        i32("n", lo=0, hi=3),
        sizes={"n": 8},
        **OPEN,
    ),
    Row("partition_matrix", tf.dynamic_partition, f32("n", 2), i32("n", 2, lo=0, hi=2), 2, **OPEN),
    Row("partition_outside", tf.dynamic_partition, f32(2), fed(0, 2), 2, error="index 2"),
    Row(
        "stitch_overwrites",
        lambda x, y: tf.dynamic_stitch([1, [[2, 1], [0, 3]]], [x, y]),
        f32("c"),
        f32(2, 2, "c"),
    ),
    Row(
        "stitch_parallel",
        lambda i, x: ops.ParallelDynamicStitch(indices=[i], data=[x]),
        i32("n", values=shuffled),
        f32("n"),
        **OPEN,
    ),
]

SEARCHES = [
    Row("where", tf.where, boolean("n", "m"), **OPEN),
    Row("where_floats", ops.Where, condition=NANS, **OPEN),
    Row("boolean_mask", tf.boolean_mask, f32("n", 2), boolean("n"), **OPEN),
    Row("unique", tf.unique, i32("n", lo=0, hi=4), sizes={"n": 9}, **OPEN),
    Row("unique_nans", tf.unique_with_counts, NANS, tf.int64, **OPEN),
    Row("unique_axis", ops.UniqueWithCountsV2, x=i32(2, "n", lo=0, hi=2), axis=[1], sizes={"n": 9}, **OPEN),
    Row("unique_no_axis", ops.UniqueV2, x=i64("n", lo=0, hi=2), axis=np.zeros(0, np.int32), **OPEN),
    Row(
        "list_diff",
        ops.ListDiff,
        x=i32("n", lo=0, hi=6),
        y=i32("m", lo=0, hi=6),
        sizes={"n": 12, "m": 3},
        **OPEN,
    ),
    Row(
        "bounds",
        lambda x, y: (tf.searchsorted(x, y), tf.searchsorted(x, y, "right", tf.int64)),
        f32("b", "n", values=ascending),
        f32("b", "m", values=ascending),
    ),
    Row(
        "bucketize",
        lambda *xs: [ops.Bucketize(input=x, boundaries=[-1, 0, 0, 1.5]) for x in xs],
        f64("n", 2),
        i32("m", lo=-2, hi=3),
    ),
]

DIAGONALS = [
    Row(
        "band_part",
        lambda x: [tf.linalg.band_part(x, *band) for band in ((-1, 0), (1, -1), (0, 1))],
        f32(2, "n", "m"),
    ),
    Row("band_part_fed", tf.linalg.band_part, i32("n", 4), feed(1), feed(-1), **OPEN),
    Row("diag", ops.Diag, diagonal=f32("n", 2)),
    Row("diag_part", ops.DiagPart, input=f32("n", 2, "n", 2)),
    Row("matrix_diag_v1", ops.MatrixDiag, diagonal=f32("b", "n")),
    Row(
        "matrix_diag_v2",
        ops.MatrixDiagV2,
        diagonal=f32(3, "n"),
        k=[-1, 1],
        num_rows=-1,
        num_cols=-1,
        padding_value=f32(),
        sizes={"n": 4},
    ),
    Row(
        "matrix_diag",
        lambda x: (tf.linalg.diag(x, k=2), tf.linalg.diag(x, k=-1, num_cols=tf.shape(x)[0] + 2)),
        i32("n"),
    ),
    Row(
        "matrix_diag_band",
        lambda x: [tf.linalg.diag(x, k=(-2, 1), align=align) for align in ALIGNMENTS],
        f32("b", 4, 3),
    ),
    Row("eye", lambda x: tf.eye(tf.shape(x)[0], tf.shape(x)[1]), f32("n", "m")),
    Row("matrix_diag_part_v1", ops.MatrixDiagPart, input=f32(2, "n", "m")),
    Row("matrix_diag_part_v2", ops.MatrixDiagPartV2, input=f32("n", "m"), k=-1, padding_value=0.0),
    Row(
        "matrix_diag_part",
        lambda x: [tf.linalg.diag_part(x, k=(-2, 1), padding_value=9, align=align) for align in ALIGNMENTS],
        f32("n", "m"),
        sizes=[{"n": 3, "m": 4}, {"n": 5, "m": 2}],
    ),
    Row("matrix_set_diag_v1", ops.MatrixSetDiag, input=f32("b", "n", "n+1"), diagonal=f32("b", "n")),
    Row("matrix_set_diag_v2", ops.MatrixSetDiagV2, input=f32(3, 4), diagonal=f32(2, 3), k=fed(1, 2), **OPEN),
    Row(
        "matrix_set_diag",
        lambda x, y: [tf.linalg.set_diag(x, y, k=(-1, 2), align=align) for align in ALIGNMENTS],
        boolean(2, 3, 4),
        boolean(2, 4, 3),
    ),
]

ROWS = INDICES + SEARCHES + DIAGONALS
