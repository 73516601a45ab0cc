"""Shapes, slices, joins and blocks."""

import numpy as np
import tensorflow as tf

from input_specs import boolean, f16, f32, f64, feed, i32, i64, u8
from tf_fixtures.row import Row

ops = tf.raw_ops
OPEN = {"unknown_dims": True}
CUBE = f32("a", "b", "c")
IMAGE = f32("n", "h", "w", 2)


def fed(*values):
    return feed(np.array(values, np.int32))


def one(value):
    return feed(np.int32(value))


def dim(x, axis):
    return tf.shape(x)[axis]


def slices_at(x, bounds, steps):
    return [x[begin:end:step] for begin in bounds for end in bounds for step in steps]


def atrous(x):
    paddings, crops = tf.required_space_to_batch_paddings(tf.shape(x)[1:3], [2, 3], [[1, 1], [0, 2]])
    blocks = tf.space_to_batch(x, [2, 3], paddings)
    return blocks, tf.batch_to_space(blocks, [2, 3], crops)


SHAPES = [
    Row("shape", lambda x: (ops.Shape(input=x), ops.Shape(input=x, out_type=tf.int64)), CUBE),
    Row("shape_n", lambda x, y: ops.ShapeN(input=[x, y]), f32("n", 2), f32()),
    Row("size_and_rank", lambda x: (ops.Size(input=x), ops.Rank(input=x)), CUBE),
    Row(
        "broadcast_args",
        lambda x, y: tf.ones(ops.BroadcastArgs(s0=tf.shape(x), s1=tf.shape(y))),
        f32("n", 1),
        f32("m"),
    ),
    Row("ensure_shape", lambda x: tf.ensure_shape(x, [None, 7]), f32("n", "m")),
    Row("ensure_shape_fails", lambda x: tf.ensure_shape(x, [None, 2]), f32("n", "m"), error="insists"),
    Row("reshape", lambda x: tf.reshape(x, [dim(x, 0), dim(x, 1) * dim(x, 2)]), CUBE),
    Row("reshape_wildcard", lambda x: tf.reshape(x, [dim(x, 0), -1, 2]), f32("n", "m", 4)),
    Row("reshape_scalar", lambda x: tf.reshape(x, []), f32(1, 1)),
    Row("reshape_fed", tf.reshape, f32("n", 4), fed(2, -1), **OPEN),
    Row("expand_dims", lambda x: [tf.expand_dims(x, axis) for axis in (0, -1, -3, [1])], f32("n", "m")),
    Row("expand_dims_fed", tf.expand_dims, f32("n", 2), one(-2), **OPEN),
    Row("squeeze", lambda x: (tf.squeeze(x, [-1]), tf.squeeze(x, [1, 1, 2])), f32("n", 1, 1)),
    Row("squeeze_all", tf.squeeze, f32("n", 1, 2), **OPEN),
    Row("transpose", lambda x: (tf.transpose(x), tf.transpose(x, [1, 2, 0])), CUBE),
    Row("transpose_fed", tf.transpose, f32("n", 2, 3), fed(2, 0, 1), **OPEN),
    Row("transpose_repeats", tf.transpose, f32(2, 2), fed(1, 1), error="twice"),
    Row("broadcast_to", lambda x, y: tf.broadcast_to(x, tf.shape(y)), f32("b", 1), CUBE),
    Row("broadcast_to_fed", tf.broadcast_to, f32("n"), fed(2, 3), **OPEN),
    Row("broadcast_to_smaller", tf.broadcast_to, f32(3), fed(2, 1), error="must be 1"),
    Row("fill", lambda x, value: tf.fill(tf.reverse(tf.shape(x), [0]), value), f32("n", "m"), i64()),
    Row("fill_fed", tf.fill, fed(2, 0, 3), f32(), **OPEN),
    Row("likes", lambda x, y: (ops.ZerosLike(x=x), ops.OnesLike(x=y)), f16("n", 2), boolean("m")),
    Row("empty", lambda x: ops.Empty(shape=tf.shape(x), dtype=tf.int32, init=True), f32("n")),
]

SLICES = [
    Row(
        "ranges",
        lambda x: slices_at(x, (None, -5, -1, 0, 2), (1, -1, 2, -3)),
        i32("n"),
        sizes=[{"n": 4}, {"n": 6}],
    ),
    Row(
        "masks",
        lambda x: (x[..., None, 1:], x[None, -1, ..., ::-2, None], x[:, 0], x[...], x[1, None, -2, 0]),
        CUBE,
    ),
    Row("far_bounds", lambda x: (x[: 2**31 - 1], x[-(2**31) :], x[2**31 - 1 : -(2**31) : -1]), f32("n")),
    Row(
        "bounds_of_sizes", lambda x: (x[: dim(x, 1) // 2, 1 : dim(x, 0) - 2], x[dim(x, 0) - 1]), f32("n", "m")
    ),
    Row("bounds_fed", tf.strided_slice, f32("n", "m"), fed(-9, 5), fed(-20, 0), fed(-1, -2), **OPEN),
    Row(
        "masks_fed",
        tf.strided_slice,
        f32("n", "m"),
        fed(1, 1),
        fed(2, 2),
        fed(-1, 2),
        begin_mask=1,
        end_mask=3,
        **OPEN,
    ),
    Row("index_fed", lambda x, i: x[:, i], CUBE, one(-2)),
    Row("index_outside", lambda x, i: x[i], f32(3), one(3), error="index"),
    Row(
        "slice_update",
        lambda x, y: ops.TensorStridedSliceUpdate(
            input=x,
            begin=[0, 1],
            end=[0, 2],
            strides=[-1, 1],
            value=y,
            begin_mask=1,
            end_mask=1,
            shrink_axis_mask=2,
        ),
        f32("n", 3),
        f32("n"),
    ),
    Row("slice", lambda x: tf.slice(x, [0, 1, 1], [-1, 2, -1]), CUBE),
    Row("slice_fed", tf.slice, f32("n", "m"), fed(1, 0), fed(-1, 1), **OPEN),
    Row("slice_outside", tf.slice, f32(3), fed(2), fed(2), error="within"),
    Row("split", lambda x: tf.split(x, 3, -1), f32("n", "3*m")),
    Row("split_sizes", lambda x: tf.split(x, [1, -1, 0, 2], 1), f32("n", "m")),
    Row(
        "split_fed", lambda x, sizes, axis: tf.split(x, sizes, axis), f32("n", 2), fed(-1, 1), one(0), **OPEN
    ),
    Row("unpack", lambda x: tf.unstack(x, 3, -2), f32("n", 3, "m")),
    Row("unpack_shape", lambda x: tf.zeros(tf.unstack(tf.shape(x))[1:]), CUBE),
    Row(
        "reverse", lambda x: (tf.reverse(x, [0, -1]), ops.Reverse(tensor=x, dims=[False, True, False])), CUBE
    ),
    Row(
        "reverse_sequence",
        lambda x, lengths: tf.reverse_sequence(x, lengths, 0, 2),
        f32("t", 2, "n"),
        i32("n", lo=0, hi="t+1"),
    ),
    Row(
        "reverse_sequence_last",
        lambda x, lengths: tf.reverse_sequence(x, lengths, 2, 1),
        f32(2, "n", "t"),
        i64("n", lo=0, hi="t+1"),
    ),
]

JOINS = [
    Row(
        "concat",
        lambda x, y: (tf.concat([x, y, x], -1), ops.Concat(concat_dim=1, values=[y, x])),
        f32("n", "a"),
        f32("n", "b"),
    ),
    Row("parallel_concat", lambda x, y: tf.parallel_stack([x, y]), f32(3), f32(3), v1=True),
    Row("pack", lambda x, y: [tf.stack([x, y], axis) for axis in (0, -1)], u8("n", 2), u8("n", 2)),
    Row("tile", lambda x: tf.tile(x, [2, dim(x, 0)]), f32("n", "m")),
    Row("tile_fed", tf.tile, boolean("n", 2), fed(2, 3), **OPEN),
    Row("pad", lambda x: tf.pad(x, [[0, 0], [1, 2], [0, -dim(x, 2) % 4]]), CUBE),
    Row(
        "pad_value",
        lambda x, value: ops.PadV2(input=x, paddings=[[1, 0]], constant_values=value),
        f64("n"),
        f64(),
    ),
    Row("pad_fed", tf.pad, i32("n", 2), fed([1, 0], [2, 1]), **OPEN),
    Row("pad_negative", tf.pad, f32(3), fed([-1, 0]), error="negative"),
    Row("reflect", lambda x: tf.pad(x, [[2, 1], [0, 3]], "REFLECT"), f32("n", "m")),
    Row("reflect_too_far", lambda x: tf.pad(x, [[3, 0]], "REFLECT"), f32("n"), error="wider"),
    Row("symmetric", lambda x: tf.pad(x, [[3, 1], [0, 2]], "SYMMETRIC"), f32("n", "m")),
    Row("symmetric_thin", lambda x: tf.pad(x, [[1, 1], [0, 1]], "SYMMETRIC"), f32("n", "m")),
    Row("roll", lambda x: tf.roll(x, [1, -9, 1], [0, -1, 0]), f32("n", "m")),
    Row("roll_fed", lambda x, shift: tf.roll(x, shift, 0), f32("n", 2), one(-4), **OPEN),
]

BLOCKS = [
    Row("depth_to_space", lambda x: tf.nn.depth_to_space(x, 2), f32("n", "h", 2, 8)),
    Row(
        "depth_to_space_nchw",
        lambda x: tf.nn.depth_to_space(x, 2, "NCHW"),
        f32(1, 8, "h", 2),
        reference=lambda x: tf.transpose(
            tf.nn.depth_to_space(tf.transpose(x, [0, 2, 3, 1]), 2), [0, 3, 1, 2]
        ),
    ),
    Row("space_to_depth", lambda x: tf.nn.space_to_depth(x, 2), f32(2, "2*h", 4, "c")),
    Row(
        "space_to_depth_nchw",
        lambda x: tf.nn.space_to_depth(x, 2, "NCHW"),
        f32(1, 3, "2*h", 4),
        reference=lambda x: tf.transpose(
            tf.nn.space_to_depth(tf.transpose(x, [0, 2, 3, 1]), 2), [0, 3, 1, 2]
        ),
    ),
    Row("atrous", atrous, IMAGE, sizes={"n": 2, "h": 3, "w": 5}),
    Row(
        "space_to_batch",
        lambda x: ops.SpaceToBatch(input=x, paddings=[[1, 1], [0, 1]], block_size=2),
        f32("n", "2*h", 3, 1),
    ),
    Row(
        "batch_to_space",
        lambda x: ops.BatchToSpace(input=x, crops=[[1, 0], [0, 1]], block_size=2),
        f32("4*n", 2, "w", 1),
    ),
    Row("space_to_batch_fed", tf.space_to_batch, f32("n", 5, 2), fed(3), fed([1, 0]), **OPEN),
    Row("batch_to_space_fed", tf.batch_to_space, f32(6, "n"), fed(3), fed([1, 0]), **OPEN),
]

ROWS = SHAPES + SLICES + JOINS + BLOCKS
