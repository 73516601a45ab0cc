"""ONNX files as exporters write them: old opsets, every way to store a tensor, functions, and oddities."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import lamina
from operator_table import Case, const, f32, f64, feed, i64, table
from small_models import encode, function, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
IMAGE = f32("n", 4, "h", "w")
REDUCTIONS = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def weights(*dims):
    return const(f32(*dims, lo=0.5))


def prelu_by_channel(x, slope):
    return np.where(x < 0, x * slope[:, None, None], x)


def batch_normalization(x, scale, bias, mean, variance):
    return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias


def group_normalization(x, scale, bias):
    groups = x.reshape(len(x), 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    return (normal * scale[:, None] + bias[:, None]).reshape(x.shape)


test_old_opsets = table(
    [
        Case("Squeeze", f32("n", 1, 1), attrs={"axes": [1]}, opset=11),
        Case("Squeeze", f32(2, 1, 3), opset=11),
        Case("Unsqueeze", f32("n"), attrs={"axes": [0, -1]}, opset=11),
        Case("Split", f32("n", 5), attrs={"axis": 1, "split": [2, 3]}, outputs=2, opset=11),
        Case("Split", f32("n", 6), attrs={"axis": 1}, outputs=3, opset=13),
        Case("Slice", f32("n", "m"), attrs={"starts": [1], "ends": [-1], "axes": [1]}, opset=9),
        Case("Pad", f32("n", 3), attrs={"pads": [0, 1, 0, 2], "value": 1.5}, opset=10),
        Case("Pad", f32("n", 3), attrs={"pads": [0, 1, 0, 2], "mode": "reflect"}, opset=10),
        Case("Clip", f32("n"), attrs={"min": -1.0, "max": 0.5}, opset=10),
        Case("Clip", f64("n"), attrs={"max": 0.5}, opset=10, reference=lambda x: np.minimum(x, 0.5)),
        *(Case(f"Reduce{kind}", f32("n", 3, 2), attrs={"axes": [1]}, opset=11) for kind in REDUCTIONS),
        Case("ReduceMean", f32(2, 3), opset=13),
        Case("TopK", f32("n", 5), attrs={"k": 2}, outputs=2, opset=9),
        Case("Dropout", f32("n"), attrs={"ratio": 0.3}, opset=10),
        Case("Dropout", f32("n"), outputs=2, opset=7, reference=lambda x: [x, np.ones_like(x)]),
        Case("Reshape", f32(2, 3), attrs={"shape": [-1]}, opset=4, reference=np.ravel),
        Case("Upsample", IMAGE, attrs={"scales": [1.0, 1.0, 2.0, 3.0]}, opset=7),
        Case("Upsample", IMAGE, [1.0, 1.0, 2.0, 1.5], attrs={"mode": "linear"}, opset=9),
        Case("Resize", IMAGE, [1.0, 1.0, 2.5, 2.0], opset=10),
        Case("Resize", f32("n", 2, 5, 8), [1.0, 1.0, 1.5, 0.75], opset=10),
        Case("Resize", IMAGE, const([], np.float32), [1.0, 1.0, 2.0, 2.0], opset=11),
        Case("Resize", f32(1, 2, 3, 3), *[const([], np.float32)] * 2, [1, 2, 5, 4], opset=11),
        *(
            Case(op, f32("n", 3, "m"), attrs=attrs, opset=11)
            for op in ("Softmax", "LogSoftmax", "Hardmax")
            for attrs in ({}, {"axis": 0}, {"axis": 2}, {"axis": -1})
        ),
        Case("Scatter", f32(3, 2), feed([[2, 0]]), f32(1, 2), opset=10),
        # ONNX Runtime has none of the following.
        Case(
            "Add",
            IMAGE,
            f32(4),
            attrs={"broadcast": 1, "axis": 1},
            opset=6,
            reference=lambda a, b: a + b[:, None, None],
        ),
        Case("Mul", i64("n", 3), i64(3), attrs={"broadcast": 1}, opset=6, reference=np.multiply),
        Case("PRelu", IMAGE, weights(4), opset=6, reference=prelu_by_channel),
        Case(
            "BatchNormalization",
            f32("n", 2, 3),
            *[weights(2, 3)] * 4,
            attrs={"spatial": 0},
            opset=7,
            reference=batch_normalization,
        ),
        Case(
            "GroupNormalization",
            f32("n", 6, 5),
            weights(2),
            weights(2),
            attrs={"num_groups": 2},
            opset=18,
            reference=group_normalization,
        ),
    ]
)


def run(model, **feeds):
    return lamina.load(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model).run(feeds)


def returning(initializer):
    model = parse("() => (w) {}")
    model.graph.initializer.append(initializer)
    return model


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd", ml_dtypes.bfloat16])
def test_tensors_of_every_dtype(dtype, raw):
    array = np.array([[0, 1, -3], [100, -128, 7]]).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = helper.make_tensor("w", code, array.shape, array.tobytes() if raw else array.ravel(), raw)
    np.testing.assert_array_equal(run(returning(tensor))["w"], array, strict=True)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices):
    model = parse("() => (w) {}")
    values = numpy_helper.from_array(np.array([7, 9], np.float32), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    )
    assert run(model)["w"].tolist() == [[0, 7, 0], [0, 0, 9]]


def test_constant_nodes():
    model = parse("""() => (a, b, c, d, e) {
        a = Constant<value_int = 9007199254740993>()  b = Constant<value_ints = [1, 2]>()
        c = Constant<value_float = 0.5>()  d = Constant<value_floats = [1.5]>()
        e = Constant<value = int32[1, 1] {4}>() }""")
    assert [(array.dtype.name, array.tolist()) for array in run(model).values()] == [
        ("int64", 9007199254740993),
        ("int64", [1, 2]),
        ("float32", 0.5),
        ("float32", [1.5]),
        ("int32", [[4]]),
    ]


def save_external(path, **options):
    model = parse("(float[2, 3] x) => (y) { t = Add(x, a)  y = Mul(t, b) }", a=X + 1, b=X * 2)
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, **options)
    return (X + X + 1) * (X * 2)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(tmp_path, monkeypatch, one_file):
    expected = save_external(tmp_path / "m.onnx", all_tensors_to_one_file=one_file)
    np.testing.assert_array_equal(run(tmp_path / "m.onnx", x=X)["y"], expected)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(run("m.onnx", x=X)["y"], expected)


def test_external_data_in_a_hub_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    expected = save_external(snapshot / "m.onnx", location="m.data")
    for name, blob in [("m.onnx", "0a"), ("m.data", "1b")]:
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    np.testing.assert_array_equal(run(snapshot / "m.onnx", x=X)["y"], expected)


def test_unsorted_nodes_and_an_initializer_among_the_inputs():
    model = lamina.load(encode("(float[2, 3] x, float[2, 3] w) => (y) { y = Neg(t)  t = Add(x, w) }", w=X))
    assert [info.name for info in model.inputs] == ["x"]
    np.testing.assert_array_equal(model.run({"x": X})["y"], -2 * X)


@pytest.mark.parametrize("dim", [-1, "", "?", "None", None])
def test_dims_without_a_name_need_not_be_equal(dim):
    model = parse("() => (y) { y = Neg(x) }")
    model.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [dim, dim]))
    np.testing.assert_array_equal(run(model, x=X)["y"], -X)


def test_stale_shapes_are_only_hints():
    model = parse("(float[n, 3] x) => (float[1, 9] y) <float[5] t> { t = Neg(x)  y = Abs(t) }")
    np.testing.assert_array_equal(run(model, x=X)["y"], abs(X))


def test_the_standard_domain_spelled_out():
    model = parse("(float[n, 3] x) => (y) { y = Unsqueeze<axes = [0]>(x) }", opset=11)
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    assert run(model, x=X)["y"].shape == (1, 2, 3)


def test_functions_with_attributes_defaults_and_their_own_opset():
    model = parse(
        """(float[n, 3] x) => (a, b, c, same) {
            a = local.Leak(x)  b = local.Leak<slope = 0.25>(x)  c, same = local.Outer<s = 2.0>(x) }""",
        functions=function("Leak <slope: float = 0.5> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }")
        + function(
            "Outer <s> (v) => (r, v) { t = local.Leak<slope: float = @s>(v)  r = Unsqueeze<axes = [0]>(t) }",
            11,
        ),
    )
    results = run(model, x=X)
    for name, slope in [("a", 0.5), ("b", 0.25), ("c", 2), ("same", 1)]:
        np.testing.assert_array_equal(results[name].reshape(X.shape), np.where(X < 0, slope * X, X))
    assert results["c"].shape == (1, 2, 3)
    assert set(lamina.infer_shapes(model.SerializeToString())["values"]) == {"x", "a", "b", "c", "same"}


def test_a_function_called_without_its_optional_input():
    model = parse(
        "(float[n, 3] x) => (y) { y = local.Bound(x) }",
        functions=function(
            "Bound (v, low) => (r) { high = Constant<value_float = 1.0>() r = Clip(v, low, high) }"
        ),
    )
    np.testing.assert_array_equal(run(model, x=X)["y"], np.minimum(X, 1))


@pytest.mark.parametrize(("outer", "inner", "expected"), [(1, 1, X + X * X), (1, 0, -X), (0, 0, X * X)])
def test_subgraphs_see_the_graphs_around_them(outer, inner, expected):
    model = parse(
        """(bool p, bool q, float[2, 3] x) => (y) {
            y = If(p) <
                then_branch = a () => (r) {
                    r = If(q) <then_branch = b () => (s) { s = Add(w, late) },
                               else_branch = c () => (s) { s = Neg(x) }> },
                else_branch = d () => (r) { r = Identity(late) }>
            late = Mul(x, x) }""",
        w=X,
    )
    np.testing.assert_array_equal(run(model, p=np.bool_(outer), q=np.bool_(inner), x=X)["y"], expected)
