"""Operators that need a whole line or image before their first result, under budgets far below one tensor."""

import numpy as np
import pytest

import lamina
from small_models import encode

BUDGET = 256 << 10
LENGTH = 600_000


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def standardized(x, axes=-1):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def divided(x, norm):
    return x / np.where(norm == 0, 1, norm)


LINE_NORMS = {
    "Softmax(t)": softmax,
    "LogSoftmax(t)": lambda t: np.log(softmax(t)),
    "LpNormalization<p = 1>(t)": lambda t: divided(t, np.abs(t).sum(-1, keepdims=True)),
    "LpNormalization(t)": lambda t: divided(t, np.linalg.norm(t, axis=-1, keepdims=True)),
    "LayerNormalization(t, two)": lambda t: 2 * standardized(t),
    "LayerNormalization<axis = 0>(t, two, two)": lambda t: 2 * standardized(t, (0, 1)) + 2,
    "RMSNormalization(t, two)": lambda t: 2 * t / np.sqrt((t * t).mean(-1, keepdims=True) + 1e-5),
}


@pytest.mark.parametrize("call", LINE_NORMS)
@pytest.mark.parametrize(
    ("length", "name", "dtype"),
    [("n", "float", np.float32), (LENGTH, "double", np.float64), ("n", "float16", np.float16)],
)
def test_a_line_may_be_longer_than_the_budget(call, length, name, dtype):
    graph = f"({name}[2, {length}] x) => (y) {{ t = Relu(x)  u = {call}  y = Neg(u) }}"
    model = lamina.load(encode(graph, opset=23, two=np.array([2], dtype)), memory_budget=BUDGET)
    x = (3 * normal(2, LENGTH)).astype(dtype)
    x[1] = 0
    y = model.run({"x": x})["y"]
    expected = -LINE_NORMS[call](np.maximum(x, 0).astype(np.float64))
    assert y.dtype == dtype
    tolerance = max(np.finfo(dtype).eps, 1e-5)
    smallest = float(np.finfo(dtype).smallest_subnormal)
    np.testing.assert_allclose(
        y, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max() + smallest
    )


def test_a_long_layer_norm_also_gives_its_statistics():
    graph = """(float[2, n] x) => (y, mean, factor) {
        t = Relu(x)  u, mean, factor = LayerNormalization(t, one)  y = Neg(u) }"""
    x = normal(2, LENGTH)
    got = lamina.load(encode(graph, one=np.ones(1, np.float32)), memory_budget=BUDGET).run({"x": x})
    t = np.maximum(x, 0).astype(np.float64)
    np.testing.assert_allclose(got["mean"], t.mean(-1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(got["factor"], (t.var(-1, keepdims=True) + 1e-5) ** -0.5, rtol=1e-5)


def test_stacked_instance_norms_recompute_their_inputs():
    layers = "".join(
        f"""c{i} = Conv<pads = [1, 1, 1, 1]>(t{i}, w)  n{i} = InstanceNormalization(c{i}, gain, gain)
            t{i + 1} = Relu(n{i}) """
        for i in range(3)
    )
    graph = f"(float[1, 8, height, width] t0) => (y) {{ {layers} y = Conv<pads = [1, 1, 1, 1]>(t3, w) }}"
    model = encode(graph, w=normal(8, 8, 3, 3) / 8, gain=normal(8))
    feeds = {"t0": normal(1, 8, 400, 384)}
    assert feeds["t0"].nbytes > 16 * BUDGET
    got = lamina.load(model, memory_budget=BUDGET).run(feeds)["y"]
    np.testing.assert_allclose(got, lamina.load(model).run(feeds)["y"], atol=1e-4)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(
    "mask",
    [
        """steps = Range(zero, length, one)  rows = Unsqueeze(steps, second)  later = Greater(steps, rows)
           masked = Where(later, low, scores)""",
        """square = Concat<axis = 0>(size, size)  full = Expand(low, square)  mask = Trilu(full, one)
           masked = Add(scores, mask)""",
    ],
    ids=["comparison", "triangle"],
)
def test_attention_holds_neither_its_scores_nor_its_mask(mask, deterministic):
    graph = f"""(float[1, 2, seq, 8] x) => (y) {{
        size = Shape<start = 2, end = 3>(x)  length = Squeeze(size)
        keys = Transpose<perm = [0, 1, 3, 2]>(x)  scores = MatMul(x, keys)  {mask}
        shares = Softmax(masked)  y = MatMul(shares, x) }}"""
    numbers = {"zero": np.array(0), "one": np.array(1), "second": np.array([1])}
    model = encode(graph, low=np.array(-np.inf, np.float32), **numbers)
    x = normal(1, 2, 1500, 8)
    got = lamina.load(model, memory_budget=BUDGET, deterministic=deterministic).run({"x": x})["y"]
    scores = x @ x.swapaxes(2, 3) + np.triu(np.full((1500, 1500), -np.inf, np.float32), 1)
    np.testing.assert_allclose(got, softmax(scores) @ x, atol=1e-4)
