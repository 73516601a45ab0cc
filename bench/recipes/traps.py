"""Small graphs on which shape inference is easy to get wrong.

Each dim can be stated as an expression of the input dims, unless the graph's name ends in _data.
"""

from pathlib import Path

import onnx

from bench.suite import Dims, write_card

Trap = tuple[str, list[Dims]]

RECIPES: dict[str, Trap] = {
    # A filled tensor's values decide a later shape.
    "fill_feeds_expand": (
        """(float[b, 1, s] x) => (float[?, ?, ?] y) {
          dims = Shape(x)
          rank = Shape(dims)
          ones = ConstantOfShape<value = int64[1] {1}>(rank)
          wanted = Constant<value = int64[3] {-1, 4, -1}>()
          minus = Neg(ones)
          keep = Equal(wanted, minus)
          target = Where(keep, ones, wanted)
          y = Expand(x, target)
        }""",
        [{"b": 1, "s": 1}, {"b": 3, "s": 7}],
    ),
    # The answer is min(s, 8), not 8 and not s.
    "slice_clamps": (
        """(float[b, s] x) => (float[?, ?] head, float[?, ?] back) {
          zero = Constant<value = int64[1] {0}>()
          axis = Constant<value = int64[1] {1}>()
          eight = Constant<value = int64[1] {8}>()
          last = Constant<value = int64[1] {-1}>()
          lowest = Constant<value = int64[1] {-9223372036854775807}>()
          step = Constant<value = int64[1] {-3}>()
          head = Slice(x, zero, eight, axis)
          back = Slice(x, last, lowest, axis, step)
        }""",
        [{"b": 2, "s": 3}, {"b": 1, "s": 8}, {"b": 2, "s": 31}],
    ),
    # With ceil_mode, a window that would start in the end padding is dropped.
    "pool_rounding": (
        """(float[1, 2, h, w] x) => (float[?, ?, ?, ?] a, float[?, ?, ?, ?] b) {
          a = MaxPool<kernel_shape = [2, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)
          b = AveragePool<kernel_shape = [3, 3], strides = [3, 2], auto_pad = "SAME_UPPER">(a)
        }""",
        [{"h": 5, "w": 5}, {"h": 8, "w": 6}, {"h": 17, "w": 30}],
    ),
    # Either side may be 1: the two dims need not be equal.
    "broadcast_two_symbols": (
        """(float[m, 4] x, float[n, 4] z) => (float[?, ?] y) {
          sum = Add(x, z)
          y = Concat<axis = 0>(sum, x)
        }""",
        [{"m": 1, "n": 5}, {"m": 5, "n": 1}, {"m": 3, "n": 3}],
    ),
    # Integer Div rounds toward zero, Mod follows the divisor's sign.
    "pad_to_multiple": (
        """(float[s] x) => (float[?, ?] windows, float[?] filled) {
          len = Shape(x)
          seven = Constant<value = int64[1] {7}>()
          zero = Constant<value = int64[1] {0}>()
          negated = Neg(len)
          missing = Mod(negated, seven)
          pads = Concat<axis = 0>(zero, missing)
          padded = Pad(x, pads)
          form = Constant<value = int64[2] {-1, 7}>()
          windows = Reshape(padded, form)
          quotient = Div(negated, seven)
          count = Sub(seven, quotient)
          filled = ConstantOfShape(count)
        }""",
        [{"s": 3}, {"s": 14}, {"s": 30}],
    ),
    # A size that passes through floating point.
    "float_sizes": (
        """(float[1, 1, h, w] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {
          front = Shape<end = 2>(x)
          plane = Shape<start = 2>(x)
          real = Cast<to = 1>(plane)
          half = Constant<value = float {0.5}>()
          scaled = Mul(real, half)
          rounded = Ceil(scaled)
          whole = Cast<to = 7>(rounded)
          sizes = Concat<axis = 0>(front, whole)
          y = Resize<mode = "linear">(x, , , sizes)
          scales = Constant<value = float[4] {1, 1, 1.5, 2}>()
          z = Resize<mode = "nearest">(y, , scales)
        }""",
        [{"h": 5, "w": 4}, {"h": 18, "w": 33}],
    ),
    # The carried tensor does not keep the shape with which it enters.
    "loop_grows": (
        """(float[n, 3] x) => (float[?, ?] grown, float[?, ?, ?] steps) {
          dims = Shape(x)
          first = Constant<value = int64 {0}>()
          trips = Gather(dims, first)
          go = Constant<value = bool {1}>()
          grown, steps = Loop(trips, go, x) <body = body (int64 i, bool c, float[?, ?] acc)
              => (bool more, float[?, ?] next, float[?, ?] step) {
            more = Identity(c)
            next = Concat<axis = 0>(acc, x)
            step = Relu(x)
          }>
        }""",
        [{"n": 1}, {"n": 4}],
    ),
    # A first decoding step has an empty cache.
    "empty_cache": (
        """(float[b, past, 4] cache, float[b, s, 4] x) => (float[?, ?, ?] y, int64[?] positions) {
          all = Concat<axis = 1>(cache, x)
          keys = Transpose<perm = [0, 2, 1]>(all)
          y = MatMul(x, keys)
          one = Constant<value = int64 {1}>()
          before = Shape(cache)
          after = Shape(all)
          start = Gather(before, one)
          stop = Gather(after, one)
          positions = Range(start, stop, one)
        }""",
        [{"b": 1, "past": 0, "s": 5}, {"b": 2, "past": 9, "s": 1}],
    ),
    # One unknown count, shared by every tensor after NonZero.
    "nonzero_data": (
        """(float[n, 6] x) => (float[?] y) {
          positive = Relu(x)
          found = NonZero(positive)
          rows = Transpose(found)
          picked = GatherND(x, rows)
          y = Concat<axis = 0>(picked, picked)
        }""",
        [{"n": 1}, {"n": 9}],
    ),
}


def export(trap: Trap, path: Path) -> None:
    text, sizes = trap
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 22]> {path.stem} {text}')
    onnx.checker.check_model(model)
    onnx.save(model, path)
    dims = {f"case{i}": dims for i, dims in enumerate(sizes)}
    write_card(path, dims, {value.name: "normal" for value in model.graph.input})
