"""`lamina slice` for one node, and in a target's formats."""

import json

import numpy as np
import onnx
import pytest

import lamina
from small_models import function, parse

RNG = np.random.default_rng(0)


def weight(*shape):
    return RNG.standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


@pytest.fixture
def ask(cli, tmp_path):
    def ask(model, *arguments, status=0, text=False):
        onnx.save(model, tmp_path / "model.onnx")
        done = cli("slice", tmp_path / "model.onnx", *arguments, *([] if text else ["--json"]), status=status)
        return done.stderr if status else done.stdout if text else json.loads(done.stdout)

    return ask


def brief(axes):
    def names(items):
        return [f"{item['name']}{item['axis']}" for item in items]

    return [" ".join([axis["kind"], *names(axis["outputs"]), "<", *names(axis["inputs"])]) for axis in axes]


def one(inputs, nodes, **options):
    return parse(f"({inputs}) => (y) {{ {nodes} }}", **options)


CONV = parse(
    """(float[n, 20, h, 12] x) => (z) {
        [stem] y = Conv<pads = [1, 1, 1, 1], strides = [2, 1]>(x, w, b)
        z = Relu(y)
    }""",
    w=weight(40, 20, 3, 3),
    b=weight(40),
)
SIZES = ["--dim", "n=2", "--dim", "h=16"]
ROWS = "float[4, 6] x"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (one(ROWS, "y = Add(x, b)", b=weight(6)), ["elementwise y0 < x0", "elementwise y1 < x1 b0"]),
        (
            one("float[2, 3, 4] x", "y = Transpose<perm = [0, 2, 1]>(x)"),
            ["elementwise y0 < x0", "transpose y1 < x2", "transpose y2 < x1"],
        ),
        (one(ROWS, "y = Pad(x, p)", p=ints(0, 2, 0, 1)), ["elementwise y0 < x0", "shift y1 < x1"]),
        (one(ROWS, "y = Tile(x, r)", r=ints(1, 2)), ["elementwise y0 < x0", "irregular y1 < x1"]),
        (
            one("float[1, 4, 3, 3] x", 'y = DepthToSpace<blocksize = 2, mode = "CRD">(x)'),
            ["elementwise y0 < x0", "scale y1 < x1", "scale y2 < x2", "scale y3 < x3"],
        ),
        (one(ROWS, "y = Softmax(x)"), ["elementwise y0 < x0"]),
        (one(ROWS, "y = Softmax(x)", opset=11), ["elementwise y0 < x0"]),
        (
            one(ROWS, "y = ReduceSum<keepdims = 0>(x, a)", a=ints(0)),
            ["elementwise y0 < x1", "reduce_sum < x0"],
        ),
        (one(ROWS, "y = ReduceMin<axes = [1]>(x)", opset=13), ["elementwise y0 < x0", "reduce_min < x1"]),
        (one(ROWS, "y = ArgMax<axis = 1>(x)"), ["elementwise y0 < x0"]),
        (
            one("float[2, 3, 5] x", "y = GlobalAveragePool(x)"),
            ["elementwise y0 < x0", "elementwise y1 < x1", "reduce_mean < x2"],
        ),
        (
            one(ROWS, "y = Gemm<transB = 1>(x, w)", w=weight(5, 6)),
            ["elementwise y0 < x0", "elementwise y1 < w0", "reduce_sum < x1 w1"],
        ),
        (
            one(ROWS, "y = Gemm(x, w, b)", w=weight(6, 5), b=weight(5)),
            ["elementwise y0 < x0", "elementwise y1 < w1 b0"],
        ),
        (
            one(ROWS, "y, z = Split<axis = 1>(x, s)", s=ints(2, 4)),
            ["elementwise y0 z0 < x0", "shift y1 < x1", "shift z1 < x1"],
        ),
        (one(ROWS, "y = Concat<axis = 0>(x, x)"), ["concat y0 < x0 x0", "elementwise y1 < x1 x1"]),
        (
            one(ROWS, "y = Reshape(x, s)", s=ints(4, 2, 3)),
            ["elementwise y0 < x0", "reshape y1 < x1", "reshape y2 < x1"],
        ),
        (one("float[4, 1] x", "y = Expand(x, s)", s=ints(4, 3)), ["elementwise y0 < x0", "broadcast y1 <"]),
        (
            one("float[2, 3, 5] x", "y, i = MaxPool<kernel_shape = [2]>(x)"),
            ["elementwise y0 i0 < x0", "elementwise y1 i1 < x1", "window y2 i2 < x2"],
        ),
        (
            one("float[2, 3, 5] x", "y = InstanceNormalization(x, s, b)", s=weight(3), b=weight(3)),
            ["elementwise y0 < x0", "elementwise y1 < x1 s0 b0"],
        ),
        (
            one(
                ROWS,
                "y = local.Center(x)",
                functions=function("Center (a) => (c) { m = ReduceMean<axes = [1]>(a) c = Sub(a, m) }", 13),
                opset=13,
            ),
            ["elementwise y0 < x0"],
        ),
    ],
)
def test_axes(ask, model, expected):
    assert brief(ask(model, "--node", "y")["axes"]) == expected


@pytest.mark.parametrize("region", ["0:1, 8:24, 0:3, 9:12", "1:2, 0:40, 3:8, 0:1", "0:2, 39:40, 2:4, 4:7"])
def test_a_piece_computes_its_part_of_the_output(ask, region):
    report = ask(CONV, *SIZES, "--node", "stem", "--region", f"[{region}]")
    arrays = {"x": weight(2, 20, 16, 12)} | {
        t.name: onnx.numpy_helper.to_array(t) for t in CONV.graph.initializer
    }
    whole = lamina.load(CONV.SerializeToString(), outputs=["y"]).run({"x": arrays["x"]})["y"]

    def part(array, operand):
        return array[tuple(slice(*ends) for ends in operand["region"])]

    x, w, b = (part(arrays[operand["name"]], operand) for operand in report["inputs"])
    piece = one("float[n, c, h, v] x", "y = Conv<strides = [2, 1]>(x, w, b)", w=w, b=b)
    result = lamina.load(piece.SerializeToString()).run({"x": np.pad(x, report["inputs"][0]["padding"])})["y"]
    np.testing.assert_allclose(result, part(whole, report["outputs"][0]), atol=1e-4, strict=True)


def test_a_range_goes_only_to_the_axes_that_follow_it(ask):
    model = one("float[4, 1, 6] x, float[5, 1] v", "y = Mul(x, v)")
    report = ask(model, "--node", "y", "--region", "y[1:2, 2:4, 3:5]")
    assert [item["region"] for item in report["inputs"]] == [[[1, 2], [0, 1], [3, 5]], [[2, 4], [0, 1]]]


def test_concat_reads_only_what_it_needs_and_pads_nothing(ask):
    report = ask(one(ROWS, "y = Concat<axis = 0>(x, x)"), "--node", "y", "--region", "y[5:7]")
    assert [item["region"] for item in report["inputs"]] == [[[0, 0], [0, 0]], [[1, 3], [0, 6]]]
    assert not np.any([item["padding"] for item in report["inputs"]])


def test_a_node_in_stored_form(ask):
    arguments = [*SIZES, "--node", "stem", "--target", "ascend"]
    report = ask(CONV, *arguments, "--region", "y[:, 16:40, 0:3]")
    stored = {
        "format": "NC1HWC0",
        "shape": [2, 3, 8, 12, 16],
        "region": [[0, 2], [1, 3], [0, 3], [0, 12], [0, 16]],
    }
    assert report["outputs"][0]["stored"] == stored
    assert report["inputs"][0]["stored"]["region"] == [[0, 2], [0, 2], [0, 6], [0, 12], [0, 16]]
    assert report["inputs"][1]["stored"] == {"format": "FRACTAL_Z", "shape": [18, 3, 16, 16], "region": None}
    assert brief(report["stored_axes"]) == ["elementwise y0 < x0", "window y2 < x2", "window y3 < x3"]
    assert ask(CONV, *arguments, "--stored", "--region", "y[:, 1:3, 0:3]") == report
    assert "within a block" in ask(CONV, *arguments, "--stored", "--region", "y[..., 0:8]", status=1)
    text = ask(CONV, *arguments, "--region", "y[:, 16:40, 0:3]", text=True)
    assert "NC1HWC0 [0:2, 1:3, 0:3, 0:12, 0:16]" in text and "axis 2 by 1 before, 0 after" in text


def test_an_elementwise_node_keeps_its_input_format(ask):
    report = ask(CONV, *SIZES, "--node", "z", "--target", "ascend")
    assert report["inputs"][0]["stored"]["format"] == "NC1HWC0"
    assert brief(report["stored_axes"]) == [f"elementwise z{axis} < y{axis}" for axis in range(4)]


def test_a_model_in_stored_form(ask):
    report = ask(CONV, *SIZES, "--target", "ascend", "--region", "z[:, 17:20, 1:3]")
    assert report["outputs"]["z"]["stored"]["region"] == [[0, 2], [1, 2], [1, 3], [0, 12], [0, 16]]
    assert report["inputs"]["x"]["stored"]["region"] == [[0, 2], [0, 2], [1, 6], [0, 12], [0, 16]]
    assert "stored" not in ask(CONV, *SIZES)["inputs"]["x"]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (CONV, [*SIZES, "--node", "head"], "no node of the model has the name 'head'"),
        (CONV, ["--node", "stem"], "need a size"),
        (CONV, [*SIZES, "--node", "stem", "--region", "z[0:1]"], "has no output named 'z'"),
        (CONV, [*SIZES, "--node", "stem", "--stored"], "needs a target that has formats"),
        (one(ROWS, "y = NonZero(x)"), ["--node", "y"], "cannot be sliced"),
        (one(f"{ROWS}, int64[2] s", "y = Reshape(x, s)"), ["--node", "y"], "cannot be sliced"),
    ],
)
def test_refusals(ask, model, arguments, message):
    assert message in ask(model, *arguments, status=1)
