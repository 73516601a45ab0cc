"""Plans for other targets, upper bounds over ranges, and launch kinds."""

import itertools
import json
import math

import numpy as np
import onnx
import pytest

import lamina
from small_models import COUNTER, UNET, encode, parse

RELU = "(float[a, b] x) => (float[a, b] y) { y = Relu(x) }"
DIMS = {"batch": 1, "height": 64, "width": 64}
NON_ZERO = """(float[n, 3] x, float[4] z) => (float[2, m] y, float[4] w) {
    w = Neg(z)
    positive = Relu(x)
    found = NonZero(positive)
    y = Cast<to = 1>(found)
}"""


def profile(folder, **fields):
    path = folder / "profile.json"
    path.write_text(json.dumps({"name": "mine", **fields}))
    return path


def in_arena(plan):
    return {name: tensor for name, tensor in plan["tensors"].items() if tensor["place"] == "arena"}


def apart(a, b):
    return a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"]


@pytest.mark.parametrize(
    ("shape", "target", "padded", "exact"),
    [((3, 3), "ascend", 96, 36), ((0, 5), "ascend", 64, 4), ((3, 3), "cpu", 36, 36), ((0, 5), "cpu", 0, 0)],
)
def test_sizes(shape, target, padded, exact):
    plan = lamina.load(encode(RELU)).plan(dict(zip("ab", shape, strict=True)), target=target, exact_size="y")
    assert (plan["tensors"]["x"]["bytes"], plan["tensors"]["y"]["bytes"]) == (padded, exact)
    assert (plan["target"], plan["input_bytes"], plan["output_bytes"]) == (target, padded, exact)


def test_the_command(cli, tmp_path):
    onnx.save(parse(RELU), tmp_path / "model.onnx")
    arguments = ["plan", tmp_path / "model.onnx", "--dim", "a=3", "--target", "ascend"]
    tensors = json.loads(cli(*arguments, "--dim", "b=3", "--exact-size", "y", "--json").stdout)["tensors"]
    assert (tensors["x"]["bytes"], tensors["y"]["bytes"]) == (96, 36)
    summary = cli(*arguments, "--dim", "b=1:9").stdout
    assert "does not run" in summary and "upper bounds" in summary and "planned per shape" in summary
    assert "no tensor of that name" in cli(*arguments, "--dim", "b=3", "--exact-size", "z", status=1).stderr


def test_a_bare_profile_is_the_cpu(tmp_path):
    model = lamina.load(UNET, memory_budget="256KiB")
    assert model.plan(DIMS, target=profile(tmp_path)) == model.plan(DIMS) | {"target": "mine"}


@pytest.mark.parametrize("budget", [None, "256KiB"])
@pytest.mark.parametrize("alignment", [32, 512])
def test_tensors_are_aligned_and_in_the_arena(tmp_path, budget, alignment):
    target = "ascend" if alignment == 32 else profile(tmp_path, alignment=alignment, padding=32)
    plan = lamina.load(UNET, memory_budget=budget).plan(DIMS, target=target)
    assert in_arena(plan)
    for tensor in in_arena(plan).values():
        assert tensor["bytes"] == -(-4 * math.prod(tensor["stored_shape"]) // alignment) * alignment + 32
        assert tensor["offset"] % alignment == 0
        assert tensor["offset"] + tensor["bytes"] <= plan["working_bytes"]


def test_conversions_lie_where_formats_meet():
    graph = """(float[1, 3, 8, 8] x) => (float[1, 20, 8, 7] y) {
        a = Conv(x, w)
        b = MaxPool<kernel_shape = [1, 1]>(a)
        c = Sub(b, a)
        y = MatMul(c, m)
    }"""
    model = lamina.load(encode(graph, w=np.ones((20, 3, 1, 1), "f"), m=np.ones((8, 7), "f")))
    plan = model.plan(target="ascend")
    assert [(step["tensor"], step["from"], step["to"]) for step in plan["conversions"]] == [
        ("x", "NCHW", "NC1HWC0"),
        ("c", "NC1HWC0", "FRACTAL_NZ"),
        ("y", "FRACTAL_NZ", "NCHW"),
    ]
    tensors = plan["tensors"]
    assert (tensors["a"]["format"], tensors["a"]["stored_shape"]) == ("NC1HWC0", [1, 2, 8, 8, 16])
    assert tensors["c#2"]["stored_shape"] == [1, 20, 1, 1, 16, 16]
    assert apart(tensors["a"], tensors["b"])
    assert all(apart(tensors[a], tensors[b]) for a, b in itertools.combinations(["c", "c#2", "y#2"], 2))
    # FRACTAL_Z [1, 2, 16, 16], and FRACTAL_NZ [1, 1, 16, 16].
    assert plan["weight_bytes"] == (2048 + 32) + (1024 + 32)
    assert model.plan()["tensors"]["a"]["format"] == "NHWC"


def test_a_view_needs_row_major_storage():
    graph = """(float[1, 3, 4, 4] x) => (float[1, 48] y) {
        a = MaxPool<kernel_shape = [1, 1]>(x)
        flat = Flatten(a)
        y = Exp(flat)
    }"""
    steps = lamina.load(encode(graph)).plan(target="ascend")["conversions"]
    assert [(step["tensor"], step["to"]) for step in steps] == [("x", "NC1HWC0"), ("a", "NCHW")]


@pytest.mark.parametrize(
    "length",
    [
        "length = Identity(n)",
        "length = Mod(n, seven)",
        "length = Sub(twenty, n)",
        "rest = Sub(twenty, n) length = Mul(n, rest)",
    ],
)
@pytest.mark.parametrize("target", ["cpu", "ascend"])
def test_bounds_hold_for_every_size(length, target):
    graph = f"""(float[size] x) => (float[m] y) <int64[1] seven = {{7}}, int64[1] twenty = {{20}}> {{
        n = Shape(x)
        {length}
        total = ReduceSum(x)
        wide = Expand(total, length)
        y = Exp(wide)
    }}"""
    model = lamina.load(encode(graph), dims={"size": (1, 15)})
    plan = model.plan(target=target)
    assert plan["upper_bound"] and plan["complete"] and plan["dims"] == {"size": [1, 15]}
    assert plan["tensors"]["y"]["upper_bound"] and not plan["tensors"]["total"]["upper_bound"]
    assert apart(plan["tensors"]["total"], plan["tensors"]["wide"])
    most = max(model.plan({"size": size}, target=target)["tensors"]["y"]["bytes"] for size in range(1, 16))
    assert plan["tensors"]["y"]["bytes"] >= most
    assert plan["tensors"]["y"]["bytes"] == most or "Mul" in length


def test_bounds_of_sizes_that_depend_on_data():
    model = lamina.load(encode(NON_ZERO), dims={"n": (1, 10)})
    found = model.plan()["tensors"]["found"]
    assert (found["shape"], found["bytes"], found["upper_bound"]) == ([2, 30], 480, True)
    result = model.plan({"n": 5})["tensors"]["y"]
    assert (result["bytes"], result["max_bytes"]) == (None, 120)


def test_a_bound_covers_the_empty_tensor(tmp_path):
    model = lamina.load(encode(RELU), dims={"a": (0, 2), "b": 1})
    assert model.plan(target=profile(tmp_path, empty_elements=100))["tensors"]["y"]["bytes"] == 400


def test_a_bound_of_dims_that_move_against_each_other():
    graph = """(float[a, b] x, float[c] z) => (float[m, n] y) <int64[1] rest = {-1}> {
        width = Shape(z)
        shape = Concat<axis = 0>(rest, width)
        y = Reshape(x, shape)
    }"""
    y = lamina.load(encode(graph), dims={"a": (1, 8), "b": (1, 8), "c": (1, 8)}).plan()["tensors"]["y"]
    assert y["shape"] == [64, 8] and 256 <= y["bytes"] < 4 * 64 * 8


def test_a_size_without_a_bound():
    graph = "(float[n] x, int64[1] to) => (float[m] y) { y = Tile(x, to) }"
    plan = lamina.load(encode(graph), dims={"n": (1, 4)}).plan()
    assert plan["tensors"]["y"]["bytes"] is None and not plan["complete"]


@pytest.mark.parametrize(
    ("dims", "arguments", "message"),
    [
        ({"a": (1, 4)}, {}, "need a size, or a range: b"),
        ({"a": (1, 2**40), "b": (1, 2**40)}, {}, "64 bits"),
        ({"a": 2**61 - 1, "b": 1}, {"target": "ascend"}, "64 bits"),
        ({"a": (1, 4), "b": 1}, {"region": {"y": np.s_[:1]}}, "not a range"),
        ({"a": 1, "b": 1}, {"target": "acsend"}, "neither built in"),
        ({"b": 1}, {"target": "ascend", "largest": "a"}, "only for the target cpu"),
    ],
)
def test_refusals(dims, arguments, message):
    model = lamina.load(encode(RELU), dims=dims)
    with pytest.raises(lamina.Error, match=message):
        model.plan(**arguments)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "not valid JSON"),
        ("[]", "must be an object"),
        ("{}", "'name' is missing"),
        ('{"name": "a", "name": "b"}', "appears twice"),
        ('{"align": 4}', "'align' is unknown"),
        ('{"alignment": 24}', "a power of two, not 24"),
        ('{"alignment": 0}', "from 1 to"),
        ('{"padding": -1}', "from 0 to"),
        ('{"padding": 1.5}', "an integer"),
        ('{"padding": 18446744073709551615}', "an integer"),
        ('{"blocks": {"3": 16}}', "cannot have 3 bits"),
        ('{"blocks": {"int8": 16}}', "not 'int8'"),
        ('{"formats": {"Conv": {"inputs": ["NZ"]}}}', r"Conv.inputs\[0\] must be one of"),
        ('{"formats": {"Conv": {"input": []}}}', "unknown key 'input'"),
        ('{"name": "a", "formats": {"Add": {}}, "any_format": ["Add"]}', "in both"),
        ("[" * 1000, "nested"),
    ],
)
def test_bad_profiles(tmp_path, contents, message):
    (tmp_path / "bad.json").write_text(contents)
    with pytest.raises(lamina.InputError, match=f"bad.json.*{message}"):
        lamina.load(encode(RELU)).plan({"a": 1, "b": 1}, target=tmp_path / "bad.json")


def launches(plan):
    return {node["node"].split()[0]: node["launch"] for node in plan["nodes"]}


def test_launch_kinds():
    kinds = {"Neg": "fixed", "Relu": "per_shape", "NonZero": "from_data", "Cast": "from_data"}
    assert launches(lamina.load(encode(NON_ZERO)).plan({"n": 2})) == kinds
    assert launches(lamina.load(encode(NON_ZERO), dims={"n": (1, 9)}).plan()) == kinds
    assert launches(lamina.load(encode(NON_ZERO), dims={"n": 2}).plan()) == kinds | {"Relu": "fixed"}
    assert launches(lamina.load(encode(COUNTER)).plan()) == {"Loop": "from_data"}


@pytest.mark.parametrize(("target", "size"), [("ascend", 5), ("cpu", 9)])
def test_other_devices_pack_narrow_elements(target, size):
    model = lamina.load(encode("(int4[3, 3] x, float scale) => (y) { y = DequantizeLinear(x, scale) }"))
    assert model.plan({}, target=target, exact_size="x")["tensors"]["x"]["bytes"] == size
