"""The types that NumPy has only through ml_dtypes, in files and in calls."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import lamina

BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}
BITS |= {f"float8_{kind}": 8 for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}
each_type = pytest.mark.parametrize("name", BITS)


def patterns(name, shape):
    bits = np.random.default_rng(0).integers(0, 2 ** BITS[name], shape, np.uint8)
    return bits.view(getattr(ml_dtypes, name))


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def returning(tensor):
    graph = helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info(tensor.name)], [tensor])
    return helper.make_model(graph)


def transposing(name):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, name)))
    x, y = helper.make_tensor_value_info("x", code, ["n", 5]), helper.make_empty_tensor_value_info("y")
    return helper.make_model(helper.make_graph([helper.make_node("Transpose", ["x"], ["y"])], "g", [x], [y]))


@each_type
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5), (4, 64)])
@pytest.mark.parametrize("place", ["raw_data", "int32_data", "external"])
def test_initializers(name, shape, place, tmp_path):
    array = patterns(name, shape)
    tensor = numpy_helper.from_array(array, "w")
    if place == "int32_data":
        tensor.int32_data.extend(tensor.raw_data)
        tensor.ClearField("raw_data")
    onnx.save(
        returning(tensor), tmp_path / "m.onnx", save_as_external_data=place == "external", size_threshold=0
    )
    assert_same(lamina.load(tmp_path / "m.onnx").run({})["w"], array)


@each_type
def test_annotated_files_declare_them(name, cli, tmp_path):
    model = transposing(name)
    onnx.save(model, tmp_path / "m.onnx")
    cli("shapes", tmp_path / "m.onnx", "-o", tmp_path / "annotated.onnx")
    declared = onnx.load(tmp_path / "annotated.onnx").graph.output[0].type.tensor_type
    assert declared.elem_type == model.graph.input[0].type.tensor_type.elem_type


def test_packed_data_of_the_wrong_length_is_refused():
    tensor = numpy_helper.from_array(patterns("int4", (3, 5)), "w")
    tensor.raw_data = tensor.raw_data[:-1]
    with pytest.raises(lamina.ModelError, match=r"'w': int4 \[3, 5\], packed .* needs 8 bytes, but it has 7"):
        lamina.load(returning(tensor).SerializeToString())


@each_type
def test_inputs_and_outputs(name):
    model = lamina.load(transposing(name).SerializeToString())
    assert (model.inputs[0].dtype, model.outputs[0].dtype) == (name, name)
    x = patterns(name, (6, 5))[::2]
    assert_same(model.run({"x": x})["y"], x.T)
    target = np.zeros((5, 3), x.dtype)
    model.run({"x": x}, out={"y": target})
    assert_same(target, x.T)
    with pytest.raises(lamina.InputError, match=rf"astype\('{name}'\)"):
        model.run({"x": x.view(np.uint8)})
