from functools import partial

import tensorflow as tf

from input_specs import const, f16, f32, feed
from tf_fixtures.row import Row

raw = tf.raw_ops
IMAGE = f32("n", "h", "w", 4)
SIZES = [{"n": 2, "h": 7, "w": 6}]
FILTER = const(f32(3, 2, 4, 3))
PADS = [0, 0, 2, 1, 0, 3, 0, 0]
conv = partial(raw.Conv2D, strides=[1, 1, 1, 1], padding="SAME")
row = partial(Row, sizes=SIZES)


def through_nhwc(function):
    """TensorFlow has few NCHW kernels for the CPU."""
    return lambda x, *rest: tf.transpose(function(tf.transpose(x, [0, 2, 3, 1]), *rest), [0, 3, 1, 2])


def keywords(op, *names, **attributes):
    return lambda *inputs: op(**dict(zip(names, inputs, strict=True)), **attributes)


def forward(op=conv, **attributes):
    return keywords(op, "input", "filter", **attributes)


def there_and_back(op, transposed, **attributes):
    def function(x, w):
        y = op(input=x, filter=w, **attributes)
        return transposed(input_sizes=tf.shape(x), filter=w, out_backprop=y, **attributes)

    return function


def doubled(x, w):
    shape = tf.shape(x)
    return tf.nn.conv2d_transpose(x, w, [shape[0], 2 * shape[1], 2 * shape[2], 2], 2)


def fused(op, *inputs, **attributes):
    """Python has no wrappers for the operators that only the optimiser writes."""
    inputs = [tf.convert_to_tensor(value) for value in inputs]
    extra = len(inputs) - 2
    values = {"T": {"type": 1}, "num_args": {"i": extra}}
    if op == "_FusedConv2D":
        values |= {"TArgs": {"list": {"type": [1] * extra}}, "num_host_args": {"i": 0}}
    if op != "_FusedMatMul":
        values |= {"strides": {"list": {"i": [1, 1, 1, 1]}}, "padding": {"s": b"SAME"}}
    values["fused_ops"] = {"list": {"s": attributes.pop("steps").encode().split()}}
    values |= {name: {"b" if value is True else "f": value} for name, value in attributes.items()}
    attrs = {name: tf.compat.v1.AttrValue(**value) for name, value in values.items()}
    return tf.compat.v1.get_default_graph().create_op(op, inputs, name="fused", attrs=attrs).outputs


CHANNELS = const(f32(3))
conv_and_back = partial(there_and_back, raw.Conv2D, raw.Conv2DBackpropInput)
depthwise = partial(raw.DepthwiseConv2dNative, strides=[1, 2, 2, 1], padding="SAME")

ROWS = [
    row("same", forward(), IMAGE, FILTER),
    row("same_strided", forward(strides=[1, 2, 3, 1]), IMAGE, FILTER),
    row("valid", forward(padding="VALID"), IMAGE, FILTER, sizes=[*SIZES, {"h": 2, "w": 3}]),
    row("explicit", forward(padding="EXPLICIT", explicit_paddings=PADS), IMAGE, FILTER),
    row("dilated", forward(dilations=[1, 2, 3, 1]), IMAGE, FILTER),
    row("groups", forward(), IMAGE, const(f32(2, 2, 2, 6))),
    row("fed_filter", forward(), f32(1, 4, 5, "c"), f32(2, 2, "c", "m"), sizes=[{}]),
    row("half", forward(), f16(1, 4, 5, 2), const(f16(2, 2, 2, 3))),
    row(
        "nchw",
        forward(strides=[1, 1, 2, 1], data_format="NCHW"),
        f32("n", 4, "h", "w"),
        FILTER,
        reference=through_nhwc(forward(strides=[1, 2, 1, 1])),
    ),
    row("wrong_channels", forward(), f32(1, 3, 3, "c"), FILTER, sizes=[{"c": 5}], error="channels"),
    row(
        "volume",
        forward(raw.Conv3D, strides=[1, 2, 1, 2, 1], padding="SAME"),
        f32(1, 3, "h", 4, 2),
        const(f32(2, 3, 2, 2, 3)),
    ),
    row(
        "generic",
        forward(raw.Conv, strides=[1, 2, 1, 1], padding="SAME", batch_dims=2),
        f32(2, 2, "h", 3, 4),
        FILTER,
        skip={"h=0": "it leaves the batch axes of an empty result merged"},
    ),
    row("depthwise", forward(depthwise), IMAGE, const(f32(3, 3, 4, 1))),
    row("depthwise_multiplier", forward(depthwise), IMAGE, FILTER),
    row("transposed_doubling", doubled, IMAGE, const(f32(3, 4, 2, 4)), sizes=[{"n": 1, "h": 3, "w": 4}]),
    row("transposed_same", conv_and_back(strides=[1, 2, 3, 1], padding="SAME"), IMAGE, FILTER),
    row("transposed_valid", conv_and_back(strides=[1, 3, 2, 1], padding="VALID"), IMAGE, FILTER),
    row("transposed_static", conv_and_back(strides=[1, 3, 4, 1], padding="SAME"), f32(1, 7, 8, 4), FILTER),
    row(
        "transposed_explicit",
        conv_and_back(strides=[1, 2, 2, 1], padding="EXPLICIT", explicit_paddings=PADS),
        IMAGE,
        FILTER,
    ),
    row(
        "transposed_fed_sizes",
        partial(raw.Conv2DBackpropInput, strides=[1, 2, 2, 1], padding="SAME"),
        input_sizes=feed([5, 6], "int32"),
        filter=FILTER,
        out_backprop=f32(2, 3, 3, 3),
        unknown_dims=True,
    ),
    row(
        "transposed_volume",
        there_and_back(raw.Conv3D, raw.Conv3DBackpropInputV2, strides=[1, 2, 1, 2, 1], padding="SAME"),
        f32(1, 3, 4, 5, 2),
        const(f32(2, 3, 2, 2, 3)),
    ),
    row(
        "transposed_depthwise",
        there_and_back(
            depthwise, raw.DepthwiseConv2dNativeBackpropInput, strides=[1, 2, 2, 1], padding="SAME"
        ),
        f32(2, 5, 6, 4),
        FILTER,
    ),
    row("fused_bias", partial(fused, "_FusedConv2D", steps="BiasAdd Relu6"), IMAGE, FILTER, CHANNELS),
    row(
        "fused_norm",
        partial(fused, "_FusedConv2D", steps="FusedBatchNorm LeakyRelu", epsilon=0.1, leakyrelu_alpha=0.3),
        f32(2, 4, 3, 4),
        FILTER,
        *[CHANNELS] * 3,
        const(f32(3, lo=0.5)),
    ),
    row(
        "fused_depthwise",
        partial(fused, "_FusedDepthwiseConv2dNative", steps="BiasAdd Relu"),
        f32(2, 4, 3, 3),
        const(f32(2, 2, 3, 1)),
        CHANNELS,
        reference=lambda x, w, b: tf.nn.relu(depthwise(input=x, filter=w, strides=[1] * 4) + b),
    ),
    row(
        "fused_matmul",
        partial(fused, "_FusedMatMul", steps="BiasAdd Elu", transpose_b=True),
        f32("n", 5),
        const(f32(3, 5)),
        CHANNELS,
        reference=lambda x, w, b: tf.nn.elu(x @ w.T + b),
    ),
    row(
        "fused_resize_and_pad",
        partial(raw.FusedResizeAndPadConv2D, mode="REFLECT", strides=[1] * 4, padding="VALID"),
        input=f32(1, 3, 4, 4),
        size=[5, 6],
        paddings=[[0, 0], [1, 2], [2, 0], [0, 0]],
        filter=FILTER,
    ),
]
