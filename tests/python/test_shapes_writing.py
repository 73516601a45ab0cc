"""`lamina shapes -o`: the model with its shapes written into it."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import lamina
from small_models import UNET, parse


@pytest.fixture
def annotate(tmp_path):
    def write(model, **options):
        lamina.infer_shapes(model.SerializeToString(), output_path=tmp_path / "out.onnx", **options)
        written = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(written, full_check=True)
        return written

    return write


def dims_of(info):
    tensor = info.type.tensor_type
    dims = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in tensor.shape.dim]
    return dims if tensor.HasField("shape") else None


def shapes_in(graph):
    return {info.name: dims_of(info) for info in [*graph.input, *graph.value_info, *graph.output]}


def check_same_results(source, written, calls):
    sessions = [onnxruntime.InferenceSession(model.SerializeToString()) for model in (source, written)]
    for feeds in calls:
        for wanted, actual in zip(*(session.run(None, feeds) for session in sessions), strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, strict=True)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def test_only_the_shapes_change(annotate):
    source = onnx.load(UNET)
    written = annotate(source)
    values = lamina.infer_shapes(UNET)["values"]
    shapes = shapes_in(written.graph)
    for name in (name for node in source.graph.node for name in node.output):
        assert shapes[name] == values[name]["shape"]
    (image,) = source.graph.input
    sizes = [(1, dims_of(image)[1], *size) for size in [(16, 16), (48, 32), (16, 64)]]
    check_same_results(source, written, [{image.name: noise(*size)} for size in sizes])
    assert annotate(written) == written
    for model in (source, written):
        del model.graph.value_info[:]
        for output in model.graph.output:
            output.ClearField("type")
    assert written == source


def test_stale_entries_are_replaced_and_descriptions_stay(annotate):
    source = parse(
        "(float[n, 3] x) => (float[1, 3] y) <int64[7] t> { t = Relu(x)  y = Concat<axis = 0>(t, t) }"
    )
    source.graph.value_info[0].doc_string = "about t"
    source.graph.output[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph = annotate(source).graph
    assert shapes_in(graph) == {"x": ["n", 3], "t": ["n", 3], "y": ["2*n", 3]}
    assert [info.doc_string for info in graph.value_info] == ["about t"]
    assert graph.output[0].type.tensor_type.shape.dim[0].denotation == "DATA_BATCH"


def test_inputs_change_only_where_the_options_say(annotate):
    source = parse("(float[n, m, k] x, float[1, 2] z) => (y, w) { y = Neg(x)  w = Neg(z) }")
    source.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "?"
    assert annotate(source, dims={"n": (1, 9)}).graph.input == source.graph.input
    shapes = shapes_in(annotate(source, dims={"n": 0, "m": (1, 9)}, input_shapes={"z": ["b", "n", 5]}).graph)
    assert shapes == {"x": [0, "m", "?"], "y": [0, "m", "x_dim2"], "z": ["b", 0, 5], "w": ["b", 0, 5]}


def test_a_name_never_stands_for_two_sizes(annotate):
    source = parse("""(float[n] x, float[m] z) => (float[?] y, float[?] w) <float[1] one = {1}> {
        a = Concat<axis = 0>(x, one)  b = Sin(a)  y = Cos(b)  c = Sin(z)  d = Cos(c)  w = Sin(d) }""")
    source.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "n + 1"
    written = annotate(source)
    assert (shapes_in(written.graph)["y"], shapes_in(written.graph)["w"]) == (["(n + 1)"], ["n + 1"])
    check_same_results(source, written, [{"x": noise(2), "z": noise(9)}])


def test_subgraphs_and_sequences(annotate):
    source = parse("""(float[n, 2] x, bool flag, int64 trips) => (float[?, ?] y, float[?, ?] grown) {
        items = SequenceConstruct(x, x)
        y = If(flag) <
            else_branch = e () => (float[?, ?] t) { u = Neg(x)  t = Relu(u) },
            then_branch = t () => (float[?, ?] t) { u = Concat<axis = 0>(x, x)  t = Relu(u) }>
        grown = Loop(trips, , x) <body = b (int64 i, bool on, float[?, ?] v) => (bool go, float[?, ?] next) {
            go = Identity(on)  row = Sin(x)  next = Concat<axis = 0>(v, row) }> }""")
    written = annotate(source)
    otherwise, then, body = (
        shapes_in(attribute.g) for node in written.graph.node for attribute in node.attribute
    )
    assert (otherwise, then) == ({"u": ["n", 2], "t": ["n", 2]}, {"u": ["2*n", 2], "t": ["2*n", 2]})
    assert (body["row"], body["v"][1], body["next"][1]) == (["n", 2], 2, 2)
    assert written.graph.value_info[0].type == helper.make_sequence_type_proto(
        helper.make_tensor_type_proto(TensorProto.FLOAT, ["n", 2])
    )
    calls = [{"x": noise(n, 2), "flag": np.array(n > 2), "trips": np.array(n - 1)} for n in (1, 2, 5)]
    check_same_results(source, written, calls)


def test_what_lamina_cannot_infer_stays_unless_the_inputs_change(annotate):
    source = parse("(float[1, 3] x) => (float[1, 6] y) <float[1, 6] u> { u = local.Mystery(x)  y = Relu(u) }")
    assert annotate(source) == source
    assert shapes_in(annotate(source, input_shapes={"x": ["n", 3]}).graph) == {
        "x": ["n", 3],
        "u": None,
        "y": ["", ""],
    }


def test_the_source_can_be_replaced(cli, tmp_path):
    path = tmp_path / "model.onnx"
    weights = noise(300, 1000)
    onnx.save(parse("(float[n, 300] x) => (y) { t = MatMul(x, w)  y = Relu(t) }", w=weights), path)
    cli("shapes", path, "-o", path)
    graph = onnx.load(path).graph
    assert shapes_in(graph)["t"] == ["n", 1000]
    assert graph.initializer[0].raw_data == weights.tobytes()
    assert list(tmp_path.iterdir()) == [path]
    assert "cannot write the model" in cli("shapes", path, "-o", tmp_path / "no" / "m.onnx", status=1).stderr
    cli("shapes", path, "-o", path, "--output", "t", status=1)


def test_external_data_must_still_be_found(tmp_path):
    path, elsewhere = tmp_path / "model.onnx", tmp_path / "elsewhere"
    elsewhere.mkdir()
    model = parse("(float[n, 30] x) => (y) { y = MatMul(x, w) }", w=noise(30, 40))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    with pytest.raises(lamina.InputError, match="holds the model's weights"):
        lamina.infer_shapes(path, output_path=tmp_path / "weights.bin")
    with pytest.raises(lamina.InputError, match="would not find its weights"):
        lamina.infer_shapes(path, output_path=elsewhere / "out.onnx")
    shutil.copy(tmp_path / "weights.bin", elsewhere)
    for folder in (tmp_path, elsewhere):
        lamina.infer_shapes(path, output_path=folder / "out.onnx")
        onnx.checker.check_model(folder / "out.onnx", full_check=True)
        result = lamina.load(folder / "out.onnx").run({"x": np.eye(30, dtype=np.float32)})
        np.testing.assert_allclose(result["y"], noise(30, 40))
