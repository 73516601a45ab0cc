"""Groups of nodes that become one convolution, and near misses. See test_fusion_tensorflow.py."""

import tensorflow as tf

from input_specs import const, f32
from tf_fixtures.row import Row

IMAGE = f32("n", "h", "w", 2)
SIZES = [{"n": 2, "h": 9, "w": 11}, {"n": 1, "h": 8, "w": 12}]


def atrous(rates, padding, depthwise=False):
    def layer(x, weights):
        if depthwise:
            return tf.nn.relu(tf.nn.depthwise_conv2d(x, weights, [1] * 4, padding, dilations=rates))
        return tf.nn.relu(tf.nn.convolution(x, weights, padding=padding, dilations=rates))

    return layer


def blocked(paddings, crops, block=(2, 2), padding="VALID", stride=1):
    def layer(x, weights):
        small = tf.nn.conv2d(tf.space_to_batch(x, [2, 2], paddings), weights, stride, padding)
        return tf.batch_to_space(small, block, crops)

    return layer


def fixed(name, layer):
    return Row(name, layer, f32("n", 8, 8, 2), const(f32(3, 3, 2, 2)))


NONE = [[0, 0], [0, 0]]
ROWS = [
    Row("atrous same", atrous([2, 3], "SAME"), IMAGE, const(f32(3, 2, 2, 3)), sizes=SIZES),
    Row("atrous valid", atrous([2, 2], "VALID"), f32("n", 9, 11, 2), const(f32(3, 3, 2, 3))),
    Row("atrous depthwise", atrous([3, 3], "SAME", True), IMAGE, const(f32(3, 3, 2, 2)), sizes=SIZES),
    Row("atrous line", atrous([4], "SAME"), f32("n", "w", 2), const(f32(3, 2, 3)), sizes={"n": 2, "w": 11}),
    fixed("atrous cropped", blocked([[3, 1], [0, 2]], [[1, 0], [0, 2]])),
    fixed("crops beyond the pads", blocked(NONE, [[1, 0], [0, 0]])),
    fixed("another block", blocked(NONE, NONE, block=(4, 1))),
    fixed("padded blocks", blocked(NONE, NONE, padding="SAME")),
    fixed("strided blocks", blocked([[2, 2], [2, 2]], NONE, stride=2)),
]
