"""Ranges, fake quantisation and random numbers. A random row gives facts that hold for any draw."""

import numpy as np
import tensorflow as tf

from input_specs import f32, f64, feed, i32
from tf_fixtures.row import Row

ops = tf.raw_ops
MANY = [200_000]
WIDE = f32("n", 3, lo=-8, hi=8)
HALVES = feed(np.arange(-9, 9, 0.5), np.float32)


def near(value, expected, tolerance=0.02):
    return tf.abs(value - expected) < tolerance


def has_moments(x, mean, variance):
    actual = tf.nn.moments(tf.cast(x, tf.float32), [0])
    return [near(actual[0], mean), near(actual[1], variance)]


def uniform(dtype):
    u, other = (ops.RandomUniform(shape=MANY, dtype=dtype) for _ in range(2))
    keeps_all = tf.reduce_all(tf.equal(tf.floor(1 + u), 1))
    return [keeps_all, *has_moments(u, 0.5, 1 / 12), *has_moments(u - other, 0, 1 / 6)]


def integers():
    small = ops.RandomUniformInt(shape=MANY, minval=-1, maxval=2)
    large = ops.RandomUniformInt(shape=MANY, minval=np.int64(-(2**63)), maxval=np.int64(2**63 - 1))
    return [
        tf.reduce_min(small),
        tf.reduce_max(small),
        *has_moments(small, 0, 2 / 3),
        *has_moments(large % 2, 0.5, 0.25),
        *has_moments(large > 0, 0.5, 0.25),
    ]


def truncated():
    x = ops.TruncatedNormal(shape=MANY, dtype=tf.float32)
    return [tf.reduce_all(tf.abs(x) < 2), *has_moments(x, 0, 0.7737)]


def multinomial():
    classes = ops.Multinomial(logits=[[0, -np.inf, np.log(3)]], num_samples=MANY[0])
    return [tf.reduce_max(classes), *has_moments(tf.reduce_sum(classes, 0), 1.5, 0.75)]


def shuffle():
    x = ops.RandomShuffle(value=tf.range(50))
    return [tf.math.top_k(x, 50).values, tf.reduce_all(tf.equal(x, tf.range(50)))]


def quantize(function, **arguments):
    return lambda x: [
        function(
            input=x, input_min=low, input_max=high, signed_input=signed, narrow_range=narrow, **arguments
        )
        for low, high in [(-4.0, 3.0), (-1.0, 7.0), (0.0, 0.0)]
        for signed, narrow in [(True, False), (True, True), (False, False)]
    ]


ROWS = [
    Row(
        "Range",
        ops.Range,
        start=i32(lo=-3, hi=0),
        limit=i32(lo=4),
        delta=feed(2, np.int32),
        unknown_dims=True,
    ),
    Row("Range down", lambda x: tf.range(tf.shape(x, tf.int64)[0], 0, -2), f32("n")),
    Row("Range backwards", ops.Range, start=feed(3), limit=feed(1), delta=feed(1), error="towards"),
    Row("Range float", lambda: [tf.range(0, end, 0.1) for end in (0.3, 0.6, 1.0, 0.0)]),
    Row("Range float size", lambda x: tf.range(tf.cast(tf.shape(x)[0], tf.float32)), f32("n")),
    Row(
        "Range float fed",
        ops.Range,
        start=f64(lo=1),
        limit=f64(hi=0),
        delta=f64(lo=-1, hi=-0.2),
        unknown_dims=True,
    ),
    Row("Range float stuck", ops.Range, start=f32(hi=0), limit=f32(lo=1), delta=feed(0.0), error="towards"),
    Row(
        "LinSpace", lambda a, b, x: ops.LinSpace(start=a, stop=b, num=tf.shape(x)[0]), f32(), f32(), f32("n")
    ),
    *(Row(f"uniform {dtype}", uniform, dtype) for dtype in ("float32", "float64", "float16", "bfloat16")),
    Row("uniform shape", lambda x: tf.floor(tf.random.uniform(tf.shape(x), seed=1)), f32("n", "m")),
    Row("normal", lambda: has_moments(ops.RandomStandardNormal(shape=MANY, dtype=tf.float32), 0, 1)),
    Row("integers", integers),
    Row("no integers", ops.RandomUniformInt, shape=[2], minval=feed(1), maxval=feed(1), error="below"),
    Row("truncated", truncated),
    Row("multinomial", multinomial),
    Row("shuffle", shuffle),
    Row("FakeQuant", ops.FakeQuantWithMinMaxArgs, inputs=WIDE),
    Row("FakeQuant ties", ops.FakeQuantWithMinMaxArgs, inputs=HALVES, min=-3, max=4, num_bits=3),
    *(
        Row(
            f"FakeQuant {low} {high}",
            ops.FakeQuantWithMinMaxVars,
            inputs=WIDE,
            min=feed(low),
            max=feed(high),
            num_bits=5,
            narrow_range=True,
        )
        for low, high in [(-1.3, 4.0), (0.5, 3.0), (-5.0, -1.0), (0.0, 0.0)]
    ),
    Row(
        "FakeQuant channels",
        ops.FakeQuantWithMinMaxVarsPerChannel,
        inputs=WIDE,
        min=f32(3, hi=0),
        max=f32(3, lo=0),
    ),
    Row("quantize", quantize(ops.QuantizeAndDequantizeV2, num_bits=3, range_given=True), HALVES),
    Row(
        "quantize up",
        quantize(ops.QuantizeAndDequantizeV4, num_bits=3, range_given=True, round_mode="HALF_UP"),
        HALVES,
    ),
    Row("quantize V3", quantize(ops.QuantizeAndDequantizeV3, num_bits=4), HALVES),
    Row("quantize own range", ops.QuantizeAndDequantizeV2, input=WIDE, input_min=0.0, input_max=0.0),
    *(
        Row(
            f"quantize axis {given}",
            ops.QuantizeAndDequantizeV3,
            num_bits=8,
            input=f32(2, "n"),
            input_min=[-1.0, -0.3],
            input_max=[0.5, 1.0],
            axis=0,
            range_given=given,
        )
        for given in (False, True)
    ),
]
