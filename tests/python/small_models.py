"""Models for the tests of the importer, the package and the command."""

from pathlib import Path

import onnx
from onnx import numpy_helper

EXAMPLES = Path(__file__).parents[2] / "examples"
UNET = EXAMPLES / "tiny_unet.onnx"

# It runs for as long as it is told to.
COUNTER = """(int64 trips, float[4] x) => (float[4] y) {
    y = Loop(trips, "", x) <body = step (int64 i, bool go, float[4] sum) => (bool again, float[4] next) {
        one = Constant<value = float {1}>()
        again = Identity(go)
        next = Add(sum, one)
    }>
}"""


def parse(graph, opset=21, functions="", **weights):
    """A model from a graph in ONNX's text syntax, without the graph's name."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} graph {graph} {functions}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def encode(graph, **options):
    return parse(graph, **options).SerializeToString()


def function(text, opset=21):
    return f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]> {text} '
