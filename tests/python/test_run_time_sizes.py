"""Sizes that are read from an input's values, and models whose ranks or axes show only when they run."""

import numpy as np
import pytest

import lamina
from operator_checks import onnxruntime_session
from small_models import parse

X = np.arange(24, dtype=np.float32).reshape(4, 6) % 7 - 2


def as_arrays(feeds):
    return {name: np.asarray(value) for name, value in feeds.items()}


def check_runs(proto, calls):
    """Each call must give ONNX Runtime's result, and need no new plan when it is made again."""
    model = lamina.load(proto.SerializeToString())
    reference = onnxruntime_session(proto)
    misses = []
    for _ in range(2):
        for feeds in map(as_arrays, calls):
            for actual, wanted in zip(model.run(feeds).values(), reference.run(None, feeds), strict=True):
                np.testing.assert_allclose(actual, wanted, rtol=1e-5, strict=True)
        misses.append(model.cache_info()["misses"])
    assert 0 < misses[0] == misses[1]


@pytest.mark.parametrize(
    ("operand", "nodes", "values"),
    [
        ("int64[2]", "t = Reshape(x, s)", [[3, 8], [-1, 2], [0, -1], [24, 1]]),
        ("int64", "r = Range(zero, s, one)  t = Gather(x, r)", [3, 0, -2, 4]),
        ("int64[1]", "t = Slice(x, s, last)", [[1], [-3], [9]]),
        ("int64[1]", "t, i = TopK(x, s)", [[1], [6], [3]]),
        ("int64[3]", "t = Expand(x, s)", [[2, 1, 1], [3, 4, 6], [0, 4, 1]]),
        ("int64[2]", "a = Add(s, one)  t = Tile(x, a)", [[0, 1], [2, 0]]),
    ],
)
def test_a_size_read_from_values_is_a_symbol(operand, nodes, values):
    proto = parse(
        f"(float[n, 6] x, {operand} s) => (y) <int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{99}}>"
        f"{{ {nodes}  y = Relu(t) }}"
    )
    document = lamina.infer_shapes(proto.SerializeToString())
    read = [
        name
        for name in document["symbols"]
        if name in str(document["values"]["y"]["shape"]) and name[0] == "_"
    ]
    assert read and all("values of 's'" in document["symbols"][name]["why"] for name in read)
    check_runs(proto, [{"x": X, "s": value} for value in values])


def test_a_bad_size_is_refused_and_the_model_still_runs():
    model = lamina.load(parse("(float[n, 6] x, int64[2] s) => (y) { y = Reshape(x, s) }").SerializeToString())
    with pytest.raises(lamina.InputError, match="Reshape"):
        model.run({"x": X, "s": np.int64([5, 5])})
    assert model.run({"x": X, "s": np.int64([2, 12])})["y"].shape == (2, 12)


def test_an_input_of_unknown_rank():
    proto = parse(
        "(float[] x, float[k] b) => (y, s, c) { c = Neg(b)  t = Add(x, c)  y = Softmax(t)  s = Shape(y) }"
    )
    assert lamina.infer_shapes(proto.SerializeToString())["values"]["y"]["shape"] is None
    check_runs(proto, [{"x": x, "b": X[0]} for x in (X, X[0], X[:2], X.reshape(2, 2, 6), X[0, 0])])


@pytest.mark.parametrize(
    ("nodes", "values"),
    [
        ("y = ReduceSum<keepdims = 0>(x, a)", [[0], [1], [0, -1]]),
        ("u = Unsqueeze(x, a)  y = Transpose(u)", [[0], [2], [0, 3]]),
        ("r = Reshape(x, a)  y = Softmax(r)", [[24], [2, 3, 4], [2, 2, 6]]),
        ("u = Unsqueeze(x, a)  r = Relu(u)  s = Squeeze(r, a)  y = Add(s, x)", [[0], [-1], [1, 2]]),
        ("u = Unsqueeze(x, a)  y = NonZero(u)", [[0], [1, 2]]),
    ],
)
def test_axes_that_are_given_at_run_time(nodes, values):
    proto = parse(f"(float[n, 6] x, int64[k] a) => (y) {{ {nodes} }}")
    check_runs(proto, [{"x": X, "a": value} for value in values])


def test_a_bad_axis_is_refused():
    model = lamina.load(
        parse("(float[n, 6] x, int64[1] a) => (y) { y = ReduceSum(x, a) }").SerializeToString()
    )
    with pytest.raises(lamina.InputError, match="axis 2 is out of range for rank 2"):
        model.run({"x": X, "a": np.int64([2])})


def test_more_variants_than_are_kept():
    model = lamina.load(parse("(float[] x) => (y) { y = Neg(x) }").SerializeToString())
    for rank in [*range(20), 0]:
        x = np.ones((1,) * rank, np.float32)
        np.testing.assert_array_equal(model.run({"x": x})["y"], -x, strict=True)


def test_a_size_from_data_goes_through_floats_unless_it_is_huge():
    proto = parse(
        """(int64 n) => (y) {
            all = Range(zero, n, one)
            count = Size(all)
            real = Cast<to = 1>(count)
            back = Cast<to = 7>(real)
            y = Range(zero, back, one)
        }""",
        zero=np.array(0),
        one=np.array(1),
    ).SerializeToString()
    shapes = lamina.infer_shapes(proto)
    assert shapes["values"]["y"]["shape"] == shapes["values"]["all"]["shape"]
    assert len(shapes["assumptions"]) == 1
    model = lamina.load(proto)
    for size in (5, 2**24 + 1, 0):
        assert len(model.run({"n": np.array(size)})["y"]) == int(np.float32(size))


def test_a_cast_of_other_data_assumes_nothing():
    proto = parse(
        "(int64[1] n) => (y) { real = Cast<to = 1>(n)  y = Cast<to = 7>(real) }"
    ).SerializeToString()
    assert lamina.infer_shapes(proto)["assumptions"] == []
    assert lamina.load(proto).plan()["complete"]
