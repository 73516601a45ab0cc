"""Past a limit of docs/limits.md, the refusal is clear, and comes within a cap on memory and CPU time."""

import re
import resource
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper

import graph_defs as tf
import lamina
from small_models import UNET, encode, function, parse

TERA = 2**40
MIB = 2**20
CAPS = {resource.RLIMIT_AS: 1024 * MIB, resource.RLIMIT_CPU: 15}


@pytest.fixture
def capped(command, tmp_path):
    """Runs the command on a model under the caps."""

    def set_caps():
        for kind, most in CAPS.items():
            resource.setrlimit(kind, (most, most))

    def run(model, *arguments, action=("run", "--random", "--threads=1")):
        path = tmp_path / "model"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        line = [command, *action, path, *arguments]
        return subprocess.run(line, capture_output=True, text=True, preexec_fn=set_caps)

    return run


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()\n"


def making_y(body, **options):
    return parse(f"(float[1] x) => (y) {{ {body} }}", **options)


def huge_initializer():
    model = making_y("y = Add(x, w)")
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[TERA], raw_data=bytes(4))
    return model


def sparse_initializers(size, count=1):
    model = making_y(f"y = Sum(x, {', '.join(f'w{index}' for index in range(count))})")
    for index in range(count):
        values = helper.make_tensor(f"w{index}", TensorProto.FLOAT, [1], [1])
        indices = helper.make_tensor("", TensorProto.INT64, [1], [0])
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
    return model


def calling(levels, calls):
    """Each function calls the next one `calls` times."""
    functions = function(f"f{levels} (v0) => (v1) {{ v1 = Neg(v0) }}")
    for level in range(levels):
        body = " ".join(f"v{index + 1} = local.f{level + 1}(v{index})" for index in range(calls))
        functions += function(f"f{level} (v0) => (v{calls}) {{ {body} }}")
    return making_y("y = local.f0(x)", functions=functions)


def nested_loops(depth, innermost="Concat<axis = 0>(v{0}, x)"):
    """The carried tensor grows, so each loop takes several rounds to reach a fixed point."""
    body = f"w{depth} = {innermost.format(depth)}"
    for n in range(depth, 0, -1):
        header = f"(int64 i{n}, bool c{n}, float[] v{n}) => (bool c{n}, float[] w{n})"
        body = f'w{n - 1} = Loop(once, "", v{n - 1}) <body = b{n} {header} {{ {body} }}>'
    return parse(f"(float[1] x) => (w0) {{ once = Constant<value = int64 {{1}}>() v0 = Neg(x) {body} }}")


def nested_branches(depth):
    """Protobuf refuses to write so deep a message, so this one is put together by hand."""

    def graph(nodes):
        return tf.field(1, nodes) + tf.field(12, tf.field(1, "y"))

    leaf = node = helper.make_node("Neg", ["x"], ["y"]).SerializeToString()
    for _ in range(depth):
        branches = {"then_branch": graph(node), "else_branch": graph(leaf)}
        node = helper.make_node("If", ["c"], ["y"]).SerializeToString()
        for name, branch in branches.items():
            node += tf.field(5, tf.field(1, name) + tf.field(6, branch) + tf.field(20, 5))
    model = parse("(bool c, float[1] x) => (y) {}")
    outermost = model.graph.SerializeToString() + tf.field(1, node)
    model.ClearField("graph")
    return model.SerializeToString() + tf.field(7, outermost)


def doubling_formula(times, op="Add"):
    """The size's formula doubles in length with each step."""
    step = "t{0} = Div(s{0}, three) u{0} = Mod(s{0}, seven) s{1} = {2}(t{0}, u{0}) "
    body = ints("three", 3) + ints("seven", 7) + "s0 = Shape(x) "
    body += "".join(step.format(n, n + 1, op) for n in range(times))
    return parse(f"(float[n] x) => (y) {{ {body} z = Mod(s{times}, seven) y = ConstantOfShape(z) }}")


def growing_constants(steps):
    """Each constant is twice the last, so no single fold looks large."""
    body = "".join(f"c{n + 1} = Concat<axis = 0>(c{n}, c{n}) " for n in range(steps))
    return making_y(f"{body} y = Add(x, c{steps})", c0=np.ones(4, np.float32))


def many_constants(count):
    """Each takes 1 MiB."""
    body = ints("size", MIB // 4) + "c0 = ConstantOfShape(size) s0 = Add(x, c0) "
    body += "".join(f"c{n + 1} = Cos(c{n}) s{n + 1} = Add(s{n}, c{n + 1}) " for n in range(count))
    return making_y(f"{body} y = ReduceMax(s{count})")


FLOAT = tf.dtype("float32")
LONG = tf.dtype("int64")


def tf_making_y(op, *inputs, functions=(), **attrs):
    sizes = {"huge": [TERA], "end": TERA, "zero": 0, "step": 1}
    constants = [tf.constant(name, value, of="int64") for name, value in sizes.items() if name in inputs]
    given = [tf.placeholder("x", 1)] * ("x" in inputs) + [tf.constant("one", 1)] * ("one" in inputs)
    return tf.graph(*given, *constants, tf.node("y", op, *inputs, **attrs), functions=functions)


def tf_constant(*values):
    listed = b"".join(tf.field(5, value) for value in values)
    tensor = tf.field(1, 1) + tf.field(2, tf.dims([TERA])) + listed
    constant = tf.node("c", "Const", dtype=FLOAT, value=tf.field(8, tensor))
    return tf.graph(constant, tf.node("y", "Cos", "c", T=FLOAT))


def tf_calling(levels, last):
    def twice(name, callee):
        calls = tf.node("b", callee, "a", T=FLOAT), tf.node("c", callee, "b:r:0", T=FLOAT)
        return tf.function(name, ["a"], {"r": "c:r:0"}, *calls)

    functions = [twice(f"f{n}", f"f{n + 1}" if n + 1 < levels else last) for n in range(levels)]
    functions.append(tf.function("leaf", ["a"], {"r": "b:y:0"}, tf.node("b", "Neg", "a", T=FLOAT)))
    return tf_making_y("f0", "x", functions=functions, T=FLOAT)


TOO_LARGE = r"out of memory.* TiB"
REFUSED = {
    "initializer": (huge_initializer, r"'w'.*bytes"),
    "sparse initializer": (lambda: sparse_initializers(TERA), "limit for a sparse tensor"),
    "sparse initializers that add up": (lambda: sparse_initializers(2**27, 100), "out of memory"),
    "ConstantOfShape": (lambda: making_y(ints("s", TERA) + "y = ConstantOfShape(s)"), TOO_LARGE),
    "Expand": (lambda: making_y(ints("s", TERA) + "y = Expand(x, s)"), TOO_LARGE),
    "Tile": (lambda: making_y(ints("s", TERA) + "y = Tile(x, s)"), TOO_LARGE),
    "Pad": (lambda: making_y(ints("s", 0, TERA) + "y = Pad(x, s)"), TOO_LARGE),
    "Range": (
        lambda: making_y("y = Range(a, b, c)", a=np.int64(0), b=np.int64(TERA), c=np.int64(1)),
        TOO_LARGE,
    ),
    "an inner tensor": (
        lambda: making_y(
            ints("s", TERA) + "e = Expand(x, s) c = CumSum(e, a) y = ReduceMax(c)", a=np.int64(0)
        ),
        "available memory",
    ),
    "DFT": (
        lambda: parse("(float[1, 4, 1] x) => (y) { y = DFT(x, n) }", n=np.int64(TERA)),
        TOO_LARGE,
    ),
    "input shape": (lambda: parse(f"(float[{TERA}] x) => (y) {{ y = Neg(x) }}"), TOO_LARGE),
    "growing constants": (lambda: growing_constants(38), TOO_LARGE),
    "size": (lambda: making_y(ints("s", TERA, TERA) + "y = Expand(x, s)"), "64 bits"),
    "rank": (lambda: making_y(ints("s", *[1] * 33) + "y = Reshape(x, s)"), "rank 33.* 32"),
    "cycle": (lambda: making_y("a = Add(x, y) y = Neg(a)"), "cycle"),
    "recursion": (
        lambda: making_y("y = local.f(x)", functions=function("f (a) => (b) { b = local.f(a) }")),
        "itself|recursi",
    ),
    "deep calls": (lambda: calling(70, 1), "more than 64 deep"),
    "doubling calls": (lambda: calling(50, 2), "more than 1000000 nodes"),
    "deep branches": (lambda: nested_branches(1000), "more than 64 deep"),
    "deep loops": (lambda: nested_loops(28), "loops nest too deeply"),
    "tf Const": (lambda: tf_constant(1.0), TOO_LARGE),
    "tf Const that repeats": (lambda: tf_constant(1.0, 2.0), "repeats its last element"),
    "tf Fill": (lambda: tf_making_y("Fill", "huge", "one", T=FLOAT, index_type=LONG), TOO_LARGE),
    "tf BroadcastTo": (lambda: tf_making_y("BroadcastTo", "x", "huge", T=FLOAT, Tidx=LONG), TOO_LARGE),
    "tf Tile": (lambda: tf_making_y("Tile", "x", "huge", T=FLOAT, Tmultiples=LONG), TOO_LARGE),
    "tf Range": (lambda: tf_making_y("Range", "zero", "end", "step", Tidx=LONG), TOO_LARGE),
    "tf input shape": (
        lambda: tf.graph(tf.placeholder("x", TERA), tf.node("y", "Neg", "x", T=FLOAT)),
        TOO_LARGE,
    ),
    "tf cycle": (
        lambda: tf.graph(*(tf.node(a, "Neg", b, T=FLOAT) for a, b in ("ab", "ba", "ya"))),
        "cycle",
    ),
    "tf recursion": (lambda: tf_calling(1, "f0"), "may not call itself"),
    "tf doubling calls": (lambda: tf_calling(50, "leaf"), "more than 1000000 nodes"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(capped, name):
    make, words = REFUSED[name]
    done = capped(make())
    assert done.returncode == 1, done.stderr
    assert re.search(words, done.stderr), done.stderr
    assert len(done.stderr) < 4000


@pytest.mark.parametrize("scales", ["s = Identity(scales)", "zero = Sub(z, z) s = Add(scales, zero)"])
def test_a_terabyte_result_is_refused_before_its_tiles_are_planned(capped, scales):
    """Cubic resizing has scratch space for each row, so this budget would cut it into billions of tiles."""
    body = f'{scales} y = Resize<mode = "cubic">(x, "", s)'
    model = parse(f"(float[2, 3, 3, 7] x, float z) => (y) {{ {body} }}", scales=np.float32([1, 1, 3e9, 5]))
    assert re.search(TOO_LARGE, capped(model, "--memory-budget=4KiB").stderr)


ACCEPTED = {
    "rank": lambda: making_y(ints("s", *[1] * 32) + "y = Reshape(x, s)"),
    "calls": lambda: calling(60, 1),
    "branches": lambda: nested_branches(60),
    "loops": lambda: nested_loops(6),
    "loops that keep their shapes": lambda: nested_loops(28, "Neg(v{0})"),
    "constants that add up": lambda: many_constants(1500),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(capped, name):
    done = capped(ACCEPTED[name]())
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("steps", [30, 1000])
def test_a_huge_formula_gives_the_right_size(capped, steps):
    size = 1000
    for _ in range(steps):
        size = size // 3 + size % 7
    model = doubling_formula(steps)
    assert capped(model, action=["shapes"]).returncode == 0
    assert lamina.load(model.SerializeToString()).run({"x": np.zeros(1000, "f")})["y"].size == size % 7


@pytest.mark.parametrize("start", [1000, 1001, 10**5, 10**6 + 1])
def test_a_formula_whose_terms_may_overflow_is_right_or_refused(start):
    size = start
    for _ in range(8):
        size = size // 3 * (size % 7)
    model = lamina.load(doubling_formula(8, "Mul").SerializeToString())
    try:
        assert model.run({"x": np.zeros(start, "f")})["y"].size == size % 7
    except lamina.InputError as error:
        assert "64 bits" in str(error)


@pytest.mark.parametrize("side", [2**14, 2**20])
def test_a_very_large_call_is_refused_within_the_caps(capped, side):
    sizes = ["--dim=batch=1", f"--dim=height={side}", f"--dim=width={side}"]
    done = capped(UNET.read_bytes(), *sizes, "--memory-budget=1KiB", action=["plan"])
    assert "The smallest budget that works" in done.stderr


def test_a_size_divided_by_zero():
    graph = (
        "(float[n] x, float[m] z) => (y) { a = Shape(x) b = Shape(z) c = Div(a, b) y = ConstantOfShape(c) }"
    )
    model = lamina.load(encode(graph))
    with pytest.raises(lamina.InputError, match="by zero"):
        model.run({"x": [1] * 6, "z": []})
    assert model.run({"x": [1] * 6, "z": [1] * 2})["y"].shape == (3,)


def test_few_compilations_for_fed_initializers_are_kept():
    names = [f"w{index}" for index in range(9)]
    graph = f"({', '.join(f'float {name}' for name in names)}) => (float y) {{ y = Sum({', '.join(names)}) }}"
    model = lamina.load(encode(graph, **dict.fromkeys(names, np.float32(1))))

    def is_compiled_for(name):
        misses = model.cache_info()["misses"]
        assert model.run({name: 2})["y"] == 10
        return model.cache_info()["misses"] > misses

    assert all(map(is_compiled_for, names))
    assert not any(map(is_compiled_for, names[1:]))
    assert is_compiled_for(names[0])
