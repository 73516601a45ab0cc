from functools import partial

import tensorflow as tf

from input_specs import const, f32, feed, i32, u8
from tf_fixtures.row import Row

raw = tf.raw_ops
IMAGE = f32("n", "h", "w", 2)
VOLUME = f32(1, 4, "h", 3, 2)
WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1]}
CUBE = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 2, 2, 1, 1], "padding": "SAME"}
PATCHES = {"ksizes": [1, 3, 2, 1], "strides": [1, 2, 3, 1], "rates": [1, 1, 2, 1]}
FAR_TOO_SMALL = "TensorFlow rounds a negative number of windows up to 0"
row = partial(Row, sizes=[{"n": 2, "h": 7, "w": 5}])

CHANNELS = const(f32(2))
VARIANCE = const(f32(2, lo=0.5))
STATISTICS = (CHANNELS, CHANNELS, CHANNELS, VARIANCE)


def batch_norm(op, outputs, **attributes):
    return lambda x, scale, offset, mean, variance: op(
        x=x, scale=scale, offset=offset, mean=mean, variance=variance, **attributes
    )[:outputs]


ROWS = [
    row("max_same", raw.MaxPool, input=IMAGE, padding="SAME", **WINDOW),
    row("max_valid", raw.MaxPool, input=IMAGE, padding="VALID", refuses={"h=0": FAR_TOO_SMALL}, **WINDOW),
    row(
        "max_explicit",
        raw.MaxPool,
        input=f32(1, 6, 5, 2),
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 2, 1, 0, 1, 0, 0],
        **WINDOW,
    ),
    row("max_int32", raw.MaxPool, input=i32(1, 5, 4, 2), padding="SAME", **WINDOW),
    row("max_uint8", raw.MaxPoolV2, input=u8(1, 5, 4, 2), padding="SAME", **WINDOW),
    row(
        "max_fed_window",
        raw.MaxPoolV2,
        input=f32(1, 5, 4, 2),
        ksize=feed([1, 2, 2, 1], "int32"),
        strides=[1, 1, 2, 1],
        padding="VALID",
        unknown_dims=True,
    ),
    row(
        "max_over_channels",
        raw.MaxPool,
        input=f32("n", 2, 3, 6),
        ksize=[1, 1, 1, 3],
        strides=[1, 1, 1, 3],
        padding="SAME",
    ),
    row("max_volume", raw.MaxPool3D, input=VOLUME, **CUBE),
    row("argmax", raw.MaxPoolWithArgmax, input=IMAGE, padding="SAME", **WINDOW),
    row(
        "argmax_in_batch",
        raw.MaxPoolWithArgmax,
        input=i32(2, 5, 4, 3, lo=0, hi=3),
        padding="VALID",
        include_batch_in_index=True,
        **WINDOW,
    ),
    row("average_same", raw.AvgPool, value=IMAGE, padding="SAME", **WINDOW),
    row(
        "average_nchw",
        lambda x: tf.nn.avg_pool2d(x, [3, 2], [2, 1], "SAME", "NCHW"),
        f32("n", 2, "h", "w"),
        reference=lambda x: tf.transpose(
            tf.nn.avg_pool2d(tf.transpose(x, [0, 2, 3, 1]), [3, 2], [2, 1], "SAME"), [0, 3, 1, 2]
        ),
    ),
    row("average_volume", raw.AvgPool3D, input=VOLUME, **CUBE),
    row("patches_same", raw.ExtractImagePatches, images=IMAGE, padding="SAME", **PATCHES),
    row(
        "patches_valid",
        raw.ExtractImagePatches,
        images=i32(1, "h", "w", 2),
        padding="VALID",
        refuses=dict.fromkeys(["h=0", "w=0"], FAR_TOO_SMALL),
        **PATCHES,
    ),
    row(
        "patches_volume",
        raw.ExtractVolumePatches,
        input=VOLUME,
        ksizes=CUBE["ksize"],
        strides=CUBE["strides"],
        padding="SAME",
    ),
    row(
        "dilation",
        raw.Dilation2D,
        input=IMAGE,
        filter=f32(2, 3, 2),
        strides=[1, 2, 1, 1],
        rates=[1, 2, 1, 1],
        padding="SAME",
    ),
    row("norm", batch_norm(raw.FusedBatchNorm, 1, is_training=False), IMAGE, *STATISTICS),
    row(
        "norm_nchw",
        batch_norm(raw.FusedBatchNormV2, 3, is_training=False, data_format="NCHW", epsilon=0.1),
        f32(2, 2, 3, 4),
        *STATISTICS,
    ),
    row(
        "norm_volume",
        batch_norm(raw.FusedBatchNormV3, 1, is_training=False, data_format="NDHWC"),
        VOLUME,
        *STATISTICS,
    ),
    row("norm_training", batch_norm(raw.FusedBatchNormV3, 3), IMAGE, CHANNELS, CHANNELS, [], []),
    row(
        "norm_running",
        batch_norm(raw.FusedBatchNormV3, 5, exponential_avg_factor=0.25),
        f32(2, 3, 4, 2),
        *STATISTICS,
    ),
    row("lrn", raw.LRN, input=f32("n", 2, 2, 13)),
    row("lrn_options", raw.LRN, input=f32(1, 2, 2, "c"), depth_radius=1, bias=2.0, alpha=0.3, beta=0.75),
]
