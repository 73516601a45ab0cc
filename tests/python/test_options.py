"""Options that fix or name dims."""

from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

import lamina

UNET = Path(__file__).parents[2] / "examples" / "tiny_unet.onnx"


@pytest.mark.parametrize("call", [lamina.load, lamina.infer_shapes])
@pytest.mark.parametrize("options", [{"dims": {"height": 30}}, {"input_shapes": {"image": [1, 3, 30, 64]}}])
def test_a_fixed_size_that_breaks_a_rule_gets_the_nearest_valid_ones(call, options):
    with pytest.raises(lamina.InputError, match=r"height % 4 == 0 .* height = 28 or 32"):
        call(UNET, **options)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("batch_size", ["batch_size_2", 5]),
        ("batch_size_2", [5, "batch_size"]),
        ("batch size", [5, "batch_size"]),
    ],
)
def test_a_dim_is_fixed_by_its_own_name_when_names_look_alike(name, shape):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch size", "batch_size"])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "g", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)])
    assert lamina.infer_shapes(model.SerializeToString(), dims={name: 5})["values"]["y"]["shape"] == shape


def test_a_scale_with_no_formula_loses_only_its_own_dim():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 22]>
        g (float[n, 4, h, w] x) => (y) <float[4] scales = {1, 1, 2, 1.3}> { y = Resize(x, , scales) }""")
    encoded = model.SerializeToString()
    assert lamina.infer_shapes(encoded)["values"]["y"]["shape"] == ["n", 4, "2*h", "_resize"]
    assert lamina.infer_shapes(encoded, dims={"w": 7})["values"]["y"]["shape"] == ["n", 4, "2*h", 9]
