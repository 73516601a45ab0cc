"""What the operator table cannot say about branches, loops, sequences and optionals."""

import numpy as np
import onnx
import pytest

import lamina


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 22]> g {graph}').SerializeToString()


def ones(*shape):
    return np.ones(shape, np.float32)


BRANCH_WITH_A_RULE = """(float[n] x, float[m] z) => (float[?] y) {
    d = Shape(x)  four = Constant<value = int64[1] {4}>()  big = Greater(d, four)
    y = If(big) <then_branch = t () => (float[?] a) { dot = MatMul(x, z)  a = Mul(x, dot) },
                 else_branch = e () => (float[?] b) { b = Neg(z) }>
}"""


def test_a_rule_of_a_branch_binds_only_the_inputs_that_take_it():
    report = lamina.infer_shapes(model(BRANCH_WITH_A_RULE))
    for n, m in np.ndindex(8, 8):
        valid = all(eval(rule, {}, {"n": n, "m": m}) for rule in report["rules"])
        assert valid == (n <= 4 or n == m)
    assert report["values"]["z"]["shape"] == ["m"]

    loaded = lamina.load(model(BRANCH_WITH_A_RULE))
    assert loaded.run({"x": ones(3), "z": ones(7)})["y"].tolist() == [-1] * 7
    with pytest.raises(lamina.InputError, match=r"input 'x' has n = 5 .* MatMul"):
        loaded.run({"x": ones(5), "z": ones(7)})


def test_a_branch_that_cannot_run_fails_only_when_it_is_taken():
    loaded = lamina.load(
        model("""(bool c, float[2] x, float[3] z) => (float[?] y) {
            y = If(c) <then_branch = t () => (float[?] a) { a = Add(x, z) },
                       else_branch = e () => (float[?] b) { b = Neg(x) }>
        }""")
    )
    assert loaded.run({"c": np.array(False), "x": ones(2), "z": ones(3)})["y"].tolist() == [-1, -1]
    with pytest.raises(lamina.InputError, match="Add"):
        loaded.run({"c": np.array(True), "x": ones(2), "z": ones(3)})


def test_a_growing_tensor_has_a_closed_form():
    report = lamina.infer_shapes(
        model("""(float[n] x, float[k] z) => (float[?] y) {
            five = Constant<value = int64 {5}>()
            y = Loop(five, "", x) <body = b (int64 i, bool c, float[?] a) => (bool more, float[?] next) {
              more = Identity(c)  next = Concat<axis = 0>(a, z)
            }>
        }""")
    )
    assert report["values"]["y"]["shape"] == ["5*k + n"]


def test_a_result_never_shares_memory_with_an_input():
    loaded = lamina.load(
        model("""(int64 trips, float[n] x) => (float[?] y) {
            y = Loop(trips, "", x) <body = b (int64 i, bool c, float[?] a) => (bool more, float[?] next) {
              more = Identity(c)  next = Neg(a)
            }>
        }""")
    )
    x = ones(3)
    y = loaded.run({"trips": np.array(0), "x": x})["y"]
    assert y.tolist() == [1, 1, 1]
    assert not np.shares_memory(x, y)


def test_sequences_go_in_and_out_as_lists():
    loaded = lamina.load(
        model("(seq(float[?]) s, float[n] x) => (seq(float[?]) t) { t = SequenceInsert(s, x) }")
    )
    assert [item.tolist() for item in loaded.run({"s": [ones(1), ones(0)], "x": ones(2)})["t"]] == [
        [1],
        [],
        [1, 1],
    ]
    with pytest.raises(lamina.InputError, match="input 's' must be a sequence"):
        loaded.run({"s": ones(1), "x": ones(2)})
    with pytest.raises(lamina.InputError, match="input 's' is float64"):
        loaded.run({"s": [np.ones(1)], "x": ones(2)})


def test_an_optional_input_may_be_none_or_left_out():
    loaded = lamina.load(
        model("""(optional(float[?]) o, float[n] x) => (float[?] y) {
            has = OptionalHasElement(o)
            y = If(has) <then_branch = t () => (float[?] a) { a = OptionalGetElement(o) },
                         else_branch = e () => (float[?] b) { b = Neg(x) }>
        }""")
    )
    assert loaded.run({"o": ones(3), "x": ones(1)})["y"].tolist() == [1, 1, 1]
    assert loaded.run({"o": None, "x": ones(1)})["y"].tolist() == [-1]
    assert loaded.run({"x": ones(2)})["y"].tolist() == [-1, -1]


STACKING_LOOP = """(bool go, float[n] x) => (float y) {
    trips = Constant<value = int64 {256}>()
    all = Loop(trips, go) <body = b (int64 i, bool c) => (bool more, float[?] step) {
      more = Identity(c)  step = Relu(x)
    }>
    y = ReduceSum<keepdims = 0>(all)
}"""


def test_a_loop_whose_results_cannot_fit_is_refused_before_its_first_trip():
    loaded = lamina.load(model(STACKING_LOOP), memory_budget="64KiB")
    with pytest.raises(lamina.BudgetError, match="The results of Loop") as refusal:
        loaded.run({"go": np.array(True), "x": ones(1000)})
    assert refusal.value.minimum_bytes >= 256 * 1000 * 4
    assert loaded.run({"go": np.array(False), "x": ones(1000)})["y"] == 0


def test_the_largest_size_is_not_guessed_past_a_loop():
    with pytest.raises(lamina.UnsupportedError, match="known only when it runs"):
        lamina.load(model(STACKING_LOOP), memory_budget="64KiB").plan({}, largest="n")
