"""Writes the models that the tests of the C interface and bench/micro load."""

from pathlib import Path

import onnx

GRAPHS = {
    "counter": """(int64 trips, float[n] x) => (float[?] y) {
        y = Loop(trips, "", x) <body = step (int64 i, bool go, float[?] all) => (bool again, float[?] more) {
            again = Identity(go)
            more = Concat<axis = 0>(all, x)
        }>
    }""",
    "repeat": """(float[n] x, int64[1] times) => (float[?] y) { y = Tile(x, times) }""",
    "mixer": """(float[rows, 4] x, float[rows, columns] z) => (float[rows, 4] y, float[rows, 1] total) {
        w = Constant<value = float[4, 4] {1, 0, 2, 0, 0, 1, 0, 2, 3, 0, 1, 0, 0, 3, 0, 1}>()
        axes = Constant<value = int64[1] {1}>()
        mixed = MatMul(x, w)
        weights = Softmax(mixed)
        total = ReduceSum(z, axes)
        scaled = Mul(weights, total)
        y = Add(scaled, x)
    }""",
}

if __name__ == "__main__":
    for name, graph in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {name} {graph}')
        onnx.save(model, Path(__file__).with_name(f"{name}.onnx"))
