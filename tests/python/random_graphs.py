"""Seeded random networks, for the tests of tiles, budgets and regions."""

import math
import random
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import lamina

MAX_ELEMENTS = 400_000
STEPS = []


class Value(NamedTuple):
    name: str
    array: np.ndarray

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim


class Unsuitable(Exception):
    """The step does not fit the tensor that it was given."""


def need(condition):
    if not condition:
        raise Unsuitable


def encode(nodes, inputs, outputs, constants=()):
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "random", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]).SerializeToString()


class RandomGraph:
    """Each node is run by itself as it is added, so `outputs` holds results that no plan had a part in."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.constants, self.feeds, self.values = [], [], {}, []
        family = self.pick("image", "image", "image", "signal", "text", "volume")
        shape = {
            "image": (self.pick(1, 3, 4, 8, 16), self.between(20, 90), self.between(20, 90)),
            "signal": (self.pick(1, 4, 8), self.between(300, 4000)),
            "text": (self.between(40, 260), self.pick(12, 16, 24, 48)),
            "volume": (self.pick(1, 4), self.between(6, 20), self.between(8, 24), self.between(8, 24)),
        }[family]
        self.values.append(self.input((self.pick(1, 1, 2, 3), *shape)))
        self._grow(family, self.between(3, 12))
        others = self.random.sample(self.values[1:], min(self.pick(0, 0, 1, 2), len(self.values) - 1))
        self.outputs = dict([self.values[-1], *others])
        shapes = {name: list(array.shape) for name, array in self.feeds.items()}
        self.dims = {}
        if self.chance(0.4):
            for axis in (0, 1) if family == "text" else (0, *range(2, len(shape) + 1)):
                self.dims[f"d{axis}"], shapes["x0"][axis] = shapes["x0"][axis], f"d{axis}"
        self.model = encode(self.nodes, shapes, self.outputs, self.constants)

    def _grow(self, family, count):
        weights = [weight * (4 if family in likes else 1) for _, weight, likes in STEPS]
        while len(self.values) <= count:
            step = self.random.choices(STEPS, weights)[0][0]
            source = self.values[-1] if self.chance(0.9) else self.pick(*self.values)
            before = list(self.nodes), list(self.constants), dict(self.feeds)
            try:
                result = step(self, source)
                need(result.rank >= 2 and result.array.size >= (500 if len(self.values) < count else 1))
                # Without a fair spread, a later normalisation would magnify rounding errors.
                need(result.array.size == 1 or 0.02 < result.array.std() < 50)
                self.values.append(result)
            except Unsuitable:
                self.nodes, self.constants, self.feeds = before

    def pick(self, *options):
        return self.random.choice(options)

    def between(self, low, high):
        return self.random.randint(low, high)

    def chance(self, probability):
        return self.random.random() < probability

    def axis(self, x):
        return self.random.randrange(x.rank)

    def normal(self, *shape):
        return self.numbers.standard_normal(shape, np.float32)

    def weights(self, *shape, fan_in=1):
        return self.normal(*shape) / np.float32(math.sqrt(fan_in))

    def input(self, shape):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.normal(*shape)
        return Value(name, self.feeds[name])

    def add(self, op, *operands, outputs=1, **attributes):
        """Operands are values, constants, or None."""
        names, feeds, constants = [], {}, []
        for index, operand in enumerate(operands):
            if isinstance(operand, Value):
                names.append(operand.name)
                feeds[operand.name] = operand.array
            elif operand is None:
                names.append("")
            else:
                names.append(f"c{len(self.nodes)}_{index}")
                constants.append(numpy_helper.from_array(np.asarray(operand), names[-1]))
        results = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        node = helper.make_node(op, names, results, **attributes)
        alone = encode([node], {name: array.shape for name, array in feeds.items()}, results, constants)
        values = [Value(*item) for item in lamina.load(alone, threads=1).run(feeds).items()]
        need(all(0 < v.array.size <= MAX_ELEMENTS and np.isfinite(v.array).all() for v in values))
        self.nodes.append(node)
        self.constants += constants
        return values[0] if outputs == 1 else values

    def __str__(self):
        small = {c.name: numpy_helper.to_array(c) for c in self.constants}
        lines = [f"{name}: {array.shape}" for name, array in self.feeds.items()]
        lines += [helper.printable_node(node) for node in self.nodes]
        lines += [
            f"{name} = {a.tolist() if a.dtype == np.int64 and a.size < 11 else a.shape}"
            for name, a in small.items()
        ]
        return "\n".join([*lines, f"outputs: { {name: a.shape for name, a in self.outputs.items()} }"])


def step(weight, *likes):
    """Registers a way to extend a graph, which the families of input in `likes` use more often."""

    def register(function):
        STEPS.append((function, weight, likes))
        return function

    return register


SPATIAL = ("image", "signal", "volume")


def divisor(g, number):
    return g.pick(*(d for d in range(1, number + 1) if number % d == 0))


def spatial_rank(x):
    need(3 <= x.rank <= 5 and x.shape[1] <= 64)
    return x.rank - 2


def window(g, x):
    count = spatial_rank(x)
    kernel = [g.pick(1, 2, 3, 3, 5) for _ in range(count)]
    dilations = [g.pick(1, 1, 1, 2, 3) for _ in range(count)]
    need(all((k - 1) * d < size for k, d, size in zip(kernel, dilations, x.shape[2:], strict=True)))
    return {
        "kernel_shape": kernel,
        "dilations": dilations,
        "strides": [g.pick(1, 1, 1, 2, 3) for _ in range(count)],
        "pads": [g.between(0, k - 1) for k in kernel * 2],
    }


@step(3, *SPATIAL)
def same_convolution(g, x, channels=None):
    count = spatial_rank(x)
    channels = channels or g.pick(4, 8, 16, 32)
    weights = g.weights(channels, x.shape[1], *[3] * count, fan_in=x.shape[1] * 3**count)
    y = g.add("Conv", x, weights, g.weights(channels), pads=[1] * 2 * count)
    return g.add("Relu", y) if g.chance(0.5) else y


@step(3, *SPATIAL)
def convolution(g, x):
    form = window(g, x)
    group = g.pick(1, x.shape[1], divisor(g, x.shape[1]))
    inputs, outputs = x.shape[1] // group, g.pick(1, 2) if group > 4 else g.pick(1, 3, 8)
    kernel = form["kernel_shape"]
    if g.chance(0.3):
        weights = g.weights(x.shape[1], outputs, *kernel, fan_in=inputs * math.prod(kernel))
        need(math.prod(form["strides"]) * x.array.size < 2 * MAX_ELEMENTS and min(x.shape[2:]) > 4)
        extra = [g.between(0, stride - 1) for stride in form["strides"]]
        return g.add("ConvTranspose", x, weights, group=group, output_padding=extra, **form)
    weights = g.weights(group * outputs, inputs, *kernel, fan_in=inputs * math.prod(kernel))
    return g.add("Conv", x, weights, g.weights(group * outputs), group=group, **form)


@step(1, *SPATIAL)
def pool(g, x):
    op, extra = g.pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": g.pick(0, 1)}), ("LpPool", {}))
    return g.add(op, x, ceil_mode=g.pick(0, 1), **window(g, x), **extra)


@step(1, *SPATIAL)
def resize(g, x, sizes=None):
    spatial_rank(x)
    sizes = sizes or [max(1, int(size * g.pick(0.5, 0.7, 1, 1.5, 2, 2))) for size in x.shape[2:]]
    transform = g.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    mode = g.pick("nearest", "linear", "cubic")
    sizes = [*x.shape[:2], *sizes]
    return g.add("Resize", x, None, None, sizes, mode=mode, coordinate_transformation_mode=transform)


@step(1, *SPATIAL)
def residual(g, x):
    spatial_rank(x)
    return g.add("Add", x, same_convolution(g, same_convolution(g, x), x.shape[1]))


@step(1, *SPATIAL)
def skip_connection(g, x):
    inner = resize(g, same_convolution(g, pool(g, x)), x.shape[2:])
    return g.add("Concat", x, inner, axis=1)


@step(1, *SPATIAL)
def squeeze_excite(g, x):
    count = spatial_rank(x)
    pooled = g.add(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    gate = g.add("Conv", pooled, g.weights(x.shape[1], x.shape[1], *[1] * count, fan_in=x.shape[1]))
    return g.add("Mul", x, g.add("Sigmoid", gate))


@step(1, *SPATIAL)
def channel_norm(g, x):
    spatial_rank(x)
    op, extra = g.pick(
        ("InstanceNormalization", {}), ("GroupNormalization", {"num_groups": divisor(g, x.shape[1])})
    )
    return g.add(op, x, g.weights(x.shape[1]), g.weights(x.shape[1]), epsilon=0.01, **extra)


@step(1, "image")
def shuffle(g, x):
    need(x.rank == 4)
    if x.shape[1] % 4 == 0 and g.chance(0.6):
        return g.add("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    need(x.shape[2] % 2 == 0 and x.shape[3] % 2 == 0)
    return g.add("SpaceToDepth", x, blocksize=2)


@step(3)
def pad(g, x):
    pads = [
        g.between(-1 if size > 4 else 0, min(size - 1, 5)) if size > 2 and g.chance(0.5) else 0
        for size in x.shape * 2
    ]
    mode = g.pick("constant", "reflect", "edge", "wrap")
    return g.add("Pad", x, pads if mode == "constant" else [abs(p) for p in pads], mode=mode)


@step(4)
def strided_slice(g, x):
    axis, stride = g.axis(x), g.pick(1, 1, 1, 2, 3, -1, -2)
    size = x.shape[axis]
    low, high = g.between(0, size // 3), size - g.between(0, size // 3)
    begin, end = (low, high) if stride > 0 else (high - 1, low - 1 - size)
    return g.add("Slice", x, [begin], [end], [axis], [stride])


@step(3)
def concat(g, x):
    axis = g.axis(x)
    rest = x.shape[:axis], x.shape[axis + 1 :]
    fits = [v for v in g.values if v.rank == x.rank and (v.shape[:axis], v.shape[axis + 1 :]) == rest]
    parts = [x, g.pick(unary(g, x), *fits)]
    if g.chance(0.3):
        parts.append(g.input((*rest[0], g.between(1, 3), *rest[1])))
    g.random.shuffle(parts)
    return g.add("Concat", *parts, axis=axis)


@step(2)
def gated_split(g, x):
    axis = g.axis(x)
    need(x.shape[axis] % 2 == 0)
    value, gate = g.add("Split", x, axis=axis, num_outputs=2, outputs=2)
    return g.add("Mul", value, g.add("Sigmoid", gate))


@step(3)
def transpose(g, x):
    return g.add("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


@step(5)
def reshape(g, x):
    if g.chance(0.3):
        x = strided_slice(g, x)
    axis, count = g.axis(x), g.pick(1, 2, 2, 3)
    size = math.prod(x.shape[axis : axis + count])
    first = divisor(g, size)
    middle = [size] if count > 1 and g.chance(0.6) else [first, size // first]
    shape = [*x.shape[:axis], *middle, *x.shape[axis + count :]]
    need(len(shape) <= 6)
    return g.add("Reshape", x, shape)


@step(3)
def unary(g, x):
    return g.add(g.pick("Tanh", "Relu", "Neg", "Abs", "Gelu", "HardSwish"), x)


@step(5)
def binary(g, x):
    shape = [size if g.chance(0.6) else 1 for size in x.shape][g.axis(x) :]
    earlier = [v for v in g.values if v.shape == x.shape]
    other = g.pick(lambda: g.weights(*shape), lambda: g.input(shape), lambda: g.pick(*earlier or [x]))()
    return g.add(g.pick("Add", "Sub", "Mul", "Max"), *g.random.sample([x, other], 2))


@step(1)
def expand(g, x):
    need(x.rank < 5)
    y = g.add("Unsqueeze", x, [g.axis(x)])
    return g.add("Expand", y, [g.pick(1, 2, 3) if size == 1 else size for size in y.shape])


@step(1)
def mirror(g, x):
    """Two readers of one tensor that move in opposite directions."""
    axis = g.axis(x)
    return g.add("Add", x, g.add("Slice", x, [-1], [-x.shape[axis] - 1], [axis], [-1]))


@step(2)
def gather(g, x):
    axis = g.axis(x)
    size = x.shape[axis]
    return g.add(
        "Gather", x, g.numbers.integers(-size, size, g.pick((), (size,), (size // 2 + 1,))), axis=axis
    )


@step(2, "text")
def dense(g, x, width=None):
    need(x.shape[-1] <= 256)
    width = width or g.pick(8, 24, 64, 96)
    return g.add(
        "Add", g.add("MatMul", x, g.weights(x.shape[-1], width, fan_in=x.shape[-1])), g.weights(width)
    )


@step(1, "text")
def attention(g, x):
    need(x.rank == 3 and x.shape[1] <= 300)
    batch, length, _ = x.shape
    heads, width = g.pick(1, 2, 3), g.pick(4, 8)
    fused = g.add("Split", dense(g, x, 3 * heads * width), axis=2, num_outputs=3, outputs=3)
    query, key, value = (
        g.add("Transpose", g.add("Reshape", part, [batch, length, heads, width]), perm=order)
        for part, order in zip(fused, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    scores = g.add("Mul", g.add("MatMul", query, key), np.float32(0.2))
    causal = np.triu(np.full((length, length), -1e4, np.float32), 1)
    scores = g.add("Add", scores, causal if g.chance(0.5) else g.input((batch, 1, 1, length)))
    mixed = g.add("Transpose", g.add("MatMul", g.add("Softmax", scores), value), perm=[0, 2, 1, 3])
    return g.add("Reshape", mixed, [batch, length, heads * width])


@step(1, "text")
def line_norm(g, x):
    if g.chance(0.5):
        return g.add(g.pick("Softmax", "LogSoftmax", "LpNormalization"), x, axis=g.axis(x))
    axis = g.pick(-1, -1, -2)
    scale = g.weights(*x.shape[axis:])
    if g.chance(0.3):
        return g.add("RMSNormalization", x, scale, axis=axis, epsilon=0.01)
    if g.chance(0.6):
        return g.add("LayerNormalization", x, scale, scale, axis=axis, epsilon=0.01)
    y, mean, _ = g.add("LayerNormalization", x, scale, axis=axis, epsilon=0.01, outputs=3)
    return g.add("Add", y, mean)


@step(5)
def reduction(g, x):
    op = "Reduce" + g.pick(
        "Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp", "LogSum"
    )
    axes = g.random.sample(range(x.rank), g.between(1, x.rank - 1))
    source = x
    if op in ("ReduceProd", "ReduceLogSum"):
        source = g.add("Add", g.add("Mul", g.add("Tanh", x), np.float32(0.01)), np.float32(1))
    if g.chance(0.4):
        return g.add(op, source, axes, keepdims=g.pick(0, 1))
    reduced = g.add(op, source, axes)
    return g.add("Sub", x, g.add("Div", reduced, np.abs(reduced.array).max() + np.float32(1)))


@step(0.5, "text")
def lstm(g, x):
    need(x.rank == 3 and x.shape[2] <= 96 and x.shape[0] * x.shape[1] <= 800)
    direction = g.pick("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    weights = g.weights(count, 32, x.shape[2], fan_in=x.shape[2]), g.weights(count, 32, 8, fan_in=32)
    x = g.add("Transpose", x, perm=[1, 0, 2])
    y, state = g.add("LSTM", x, *weights, hidden_size=8, direction=direction, outputs=2)
    y = g.add("Transpose", g.add("Add", y, state) if g.chance(0.5) else y, perm=[2, 0, 1, 3])
    return g.add("Reshape", y, [0, 0, -1])
