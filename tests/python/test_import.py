"""ONNX files as exporters write them: every way to store a tensor, functions, and oddities."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import lamina
from small_models import encode, function, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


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


@pytest.mark.parametrize(
    "names",
    [
        ("batch size", "batch_size"),
        ("2*n + 1", "n"),
        ("n/2", "n-2"),
        ("批量", "длина"),
        ("if", "min"),
        ("_", "3"),
    ],
)
def test_any_text_names_a_dim(names):
    model = parse("() => (y) { y = Add(x, z) }")
    model.graph.input.extend(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, names) for name in "xz"
    )
    loaded = lamina.load(model.SerializeToString(), dims={names[0]: (1, 2)})
    np.testing.assert_array_equal(loaded.run({"x": X, "z": X})["y"], 2 * X)
    assert loaded.plan(dict(zip(names, X.shape, strict=True)))["output_bytes"] >= X.nbytes
    shapes = lamina.infer_shapes(model.SerializeToString())
    sizes = dict(zip(shapes["values"]["x"]["shape"], X.shape, strict=True))
    assert [eval(dim, {}, sizes) for dim in shapes["values"]["y"]["shape"]] == [2, 3]
    with pytest.raises(lamina.InputError, match="must be equal"):
        loaded.run({"x": X, "z": X[:1]})


def test_stale_dtypes_and_ranks_are_only_hints():
    model = parse("(float[n, 3] x) => (int64 y) <seq(bool) t, string[2] ghost> { t = Neg(x)  y = Abs(t) }")
    np.testing.assert_array_equal(run(model, x=X)["y"], abs(X), strict=True)


def test_a_domain_without_an_opset_import():
    model = parse("(float[n, 3] x) => (y) { y = com.microsoft.Gelu(x) }")
    assert "com.microsoft" not in [entry.domain for entry in model.opset_import]
    np.testing.assert_allclose(run(model, x=X)["y"], lamina.ops.Gelu(X), atol=1e-6)


def test_outputs_that_are_inputs_constants_or_repeated():
    model = lamina.load(
        encode("(float[n, 3] x) => (x, w, c, y, y) { c = Constant<value_int = 4>()  y = Neg(x) }", w=X)
    )
    for _ in range(2):
        results = model.run({"x": X})
        assert list(results) == ["x", "w", "c", "y"]
        for result, expected in zip(results.values(), [X, X, 4, -X], strict=True):
            np.testing.assert_array_equal(result, expected)
            assert not np.shares_memory(result, X)
            result[...] = 0


@pytest.mark.parametrize("padding", range(4))
def test_weights_at_any_alignment(tmp_path, padding):
    weight = np.random.default_rng(0).integers(-3, 4, (3, 40_000)).astype(np.float32)
    model = parse("(float[n, 3] x) => (y, z) { y = MatMul(x, w)  z = Neg(w) }", w=weight)
    model.producer_name = "p" * padding
    onnx.save(model, tmp_path / "m.onnx")
    results = run(tmp_path / "m.onnx", x=X)
    np.testing.assert_array_equal(results["y"], X @ weight)
    np.testing.assert_array_equal(results["z"], -weight)


def test_external_data_beyond_4_gib(tmp_path):
    rows = 2**30 // 3 + 2**20
    model = parse("(int64[n] i) => (y) { t = Gather(table, i)  y = Add(t, bias) }")
    for name, dims, offset in [("table", [rows, 3], 0), ("bias", [3], rows * 12)]:
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="m.data")
        tensor.external_data.add(key="offset", value=str(offset))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with open(tmp_path / "m.data", "wb") as file:  # The rest is a hole, which takes no space.
        file.seek((rows - 1) * 12)
        file.write(X.tobytes())
    np.testing.assert_array_equal(run(tmp_path / "m.onnx", i=[0, rows - 1])["y"], [X[1], X[0] + X[1]])


TWO_HEADS = "(float[n, k] z, float[n, 3] x, int64[] idle) => (y, other) { other = Neg(z)  %s }"


@pytest.mark.parametrize("nodes", ["y = Abs(x)", "i = NonZero(x)  y = Neg(i)"])
def test_inputs_that_nothing_needs_may_be_left_out(nodes):
    encoded = encode(TWO_HEADS % nodes)
    expected = run(encoded, x=X, z=X, idle=[1])["y"]
    np.testing.assert_array_equal(run(encoded, x=X, z=X)["y"], expected)
    with pytest.raises(lamina.InputError, match="input 'z' is missing"):
        run(encoded, x=X)

    model = lamina.load(encoded, outputs=["y"])
    assert [info.name for info in model.inputs] == ["x"]
    for extra in [{}, {"z": X}, {"z": None, "idle": 3}, {}]:
        np.testing.assert_array_equal(model.run({"x": X} | extra)["y"], expected)
    with pytest.raises(lamina.InputError, match=r"'z' has n = 1 on axis 0, but input 'x' has n = 2"):
        model.run({"x": X, "z": X[:1]})


def test_dims_that_nothing_needs_may_be_left_out(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(encode(TWO_HEADS % "y = Abs(x)"))
    model = lamina.load(tmp_path / "m.onnx", outputs=["y"])
    assert model.plan({"n": 2})["output_bytes"] == model.plan({"n": 2, "k": 9})["output_bytes"]
    assert (
        "y: float32 [2, 3]"
        in cli("run", tmp_path / "m.onnx", "--output", "y", "--random", "--dim", "n=2").stdout
    )


DEFAULTS = encode(
    """(float[n, 3] x, float[m, 3] w, int64[2] shape) => (y) {
        t = Add(x, w)  u = Mul(t, two)  y = Reshape(u, shape) }""",
    w=X[:1],
    shape=np.array([3, -1]),
    two=np.float32(2),
)


def test_an_initializer_among_the_inputs_can_be_fed():
    model = lamina.load(DEFAULTS)
    assert model.overridable_inputs == [("w", "float32", ["m", 3]), ("shape", "int64", [2])]
    for extra in [{}, {"w": X}, {"w": -X}, {"shape": [1, 6]}, {"shape": [6, 1], "w": X}, {}]:
        expected = (2 * (X + extra.get("w", X[:1]))).reshape(extra.get("shape", [3, -1]))
        np.testing.assert_array_equal(model.run({"x": X} | extra)["y"], expected, strict=True)
    with pytest.raises(lamina.InputError, match="input 'w' is float64"):
        model.run({"x": X, "w": X.astype(np.float64)})
    with pytest.raises(lamina.InputError, match="no input named 'two'"):
        model.run({"x": X, "two": 3})


def test_a_given_shape_makes_an_initializer_a_plain_input():
    model = lamina.load(DEFAULTS, input_shapes={"w": ["n", 3]})
    assert [info.name for info in model.inputs] == ["x", "w"]
    np.testing.assert_array_equal(model.run({"x": X, "w": X})["y"], 4 * X.reshape(3, 2))
