"""The inputs of a Concat are computed in their place in its result, where that is safe."""

import numpy as np
import pytest

import lamina
from operator_checks import onnxruntime_session
from small_models import parse

RNG = np.random.default_rng(0)
WEIGHTS = {f"w{n}": RNG.normal(0, 0.2, (8, n, 3, 3)).astype(np.float32) for n in (8, 16, 24)}
JOIN = "Concat<axis = 1>"
CONV = "Conv<pads = [1, 1, 1, 1]>"

# The nodes after `a = Conv(x)` and `b = Conv(a)`, and the tensors that must lie in `c`.
GRAPHS = {
    "skip": (f"c = {JOIN}(a, b) y = {CONV}(c, w16)", "ab"),
    "twice": (f"c = {JOIN}(a, b, a) y = {CONV}(c, w24)", "ab"),
    "nested": (f"n = {JOIN}(a, b) d = {CONV}(n, w16) c = {JOIN}(n, d) y = {CONV}(c, w24)", "abnd"),
    "along_rows": (f"c = Concat<axis = 2>(b, a) y = {CONV}(c, w8)", "ab"),
    "result_overwritten": (f"c = {JOIN}(a, b) e = Sin(c) f = {CONV}(e, w16) y = Mul(f, a)", "b"),
    "nested_result_overwritten": (
        f"n = {JOIN}(a, b) d = {CONV}(n, w16) c = {JOIN}(n, d) e = Sin(c) f = {CONV}(e, w24) y = Mul(f, a)",
        "d",
    ),
    "part_overwritten": (
        f"c = {JOIN}(a, b) e = Sin(a) g = {CONV}(e, w8) f = {CONV}(c, w16) y = Mul(f, g)",
        "b",
    ),
    "part_viewed": (
        f"t = Transpose<perm = [0, 1, 3, 2]>(a) c = {JOIN}(a, b) f = {CONV}(c, w16) y = Mul(f, t)",
        "b",
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_joined_results(name):
    nodes, guests = GRAPHS[name]
    proto = parse(
        f"(float[n, 8, s, s] x) => (float[?, ?, ?, ?] y) {{a = {CONV}(x, w8) b = {CONV}(a, w8) {nodes}}}",
        **WEIGHTS,
    )
    feeds = {"x": RNG.standard_normal((3, 8, 40, 40), np.float32)}
    (expected,) = onnxruntime_session(proto).run(None, feeds)
    plan = lamina.load(proto.SerializeToString()).plan({"n": 3, "s": 40})
    assert {plan["tensors"][guest]["offset"] for guest in guests} == {plan["tensors"]["c"]["offset"]}
    for share in (1, 0.6, 0.4, 0.2):
        model = lamina.load(proto.SerializeToString(), memory_budget=int(plan["working_bytes"] * share))
        np.testing.assert_allclose(model.run(feeds)["y"], expected, atol=1e-4 * np.abs(expected).max())


def test_a_part_of_length_one_keeps_its_channels_adjacent():
    proto = parse(
        """(float[2, 8, 1] x, float[2, 8, 3] past) => (float[?, ?, ?] y) {
            a = Sin(x)  b = Cos(past)  c = Concat<axis = 2>(b, a)
            d = Conv<group = 8>(a, w)  e = ReduceSum(c, last)  y = Mul(d, e)
        }""",
        w=np.linspace(1, 2, 8, dtype=np.float32).reshape(8, 1, 1),
        last=np.array([2], np.int64),
    )
    feeds = {
        "x": RNG.standard_normal((2, 8, 1), np.float32),
        "past": RNG.standard_normal((2, 8, 3), np.float32),
    }
    (expected,) = onnxruntime_session(proto).run(None, feeds)
    np.testing.assert_allclose(lamina.load(proto.SerializeToString()).run(feeds)["y"], expected, atol=1e-5)
