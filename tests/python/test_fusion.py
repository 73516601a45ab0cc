"""Groups of nodes are fused however they are spelt, near misses are not, and results stay the same."""

import numpy as np
import onnxruntime
import pytest

import lamina
from small_models import parse

SIZES = {"n": 2, "s": 5, "h": 6, "w": 7}
SHAPES = {
    "x": ("n", "s", 8),
    "r": ("n", "s", 8),
    "row": ("n", 1, 8),
    "image": ("n", 4, "h", "w"),
    "skip": ("n", 4, "h", "w"),
    "pixels": ("n", "h", "w", 4),
    "line": ("n", "w", 4),
}
NUMBERS = {
    "zero": 0,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "eight": 8,
    "half": 0.5,
    "minus_half": -0.5,
    "sixth": 1 / 6,
    "eps": 1e-3,
    "root2": 2**0.5,
    "root_half": 0.5**0.5,
    "slope": (2 / np.pi) ** 0.5,
    "cubic": 0.044715,
    "both": 0.044715 * (2 / np.pi) ** 0.5,
}
LISTS = {
    "last": [-1],
    "first": [0],
    "second": [1],
    "flat": [-1, 8],
    "heads": [0, 0, 2, 4],
    "end": [2**62],
    "before": [-(2**62)],
    "border": [0, 0, 1, 0, 0, 0, 2, 1],
    "crop": [0, 0, -1, 0, 0, 0, 2, 1],
    "rim": [0, 1, 0, 0, 0, 2, 1, 0],
    "fifth": [5],
    "nothing": [0] * 8,
}
WEIGHTS = {
    "W": (8, 8),
    "b": (8,),
    "g": (8,),
    "b3": (1, 1, 8),
    "b4": (1, 1, 1, 8),
    "K": (4, 4, 3, 3),
    "K1": (4, 4, 1, 1),
    "K13": (4, 4, 1, 3),
    "W4": (4, 4),
    "W24": (8, 2, 4),
    "b24": (2, 4),
    "halves": (4, 2, 3, 3),
    "c": (4,),
    "c3": (4, 1, 1),
    "c4": (1, 4, 1, 1),
}
CONV = "p = Conv<pads = [1, 1, 1, 1]>(image, K, c)"
MATMUL = "p = MatMul(x, W)"


def model_of(body, outputs):
    """Each node is named after its output. Inputs and constants are declared by being mentioned."""
    random = np.random.default_rng(0)
    words = set("".join(letter if letter.isalnum() or letter == "_" else " " for letter in body).split())
    constants = {name: np.array(number, np.float32) for name, number in NUMBERS.items()}
    constants |= {name: np.array(items, np.int64) for name, items in LISTS.items()}
    constants |= {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in WEIGHTS.items()}
    constants["variance"] = random.uniform(0.5, 2, 4).astype(np.float32)
    inputs = {name: shape for name, shape in SHAPES.items() if name in words}
    declared = ", ".join(f"float[{','.join(map(str, shape))}] {name}" for name, shape in inputs.items())
    used = {name: array for name, array in constants.items() if name in words}
    model = parse(f"({declared}) => ({outputs}) {{ {body.replace(';', ' ')} }}", **used)
    for node in model.graph.node:
        node.name = node.output[0]
    feeds = {
        name: random.normal(0, 2, [SIZES.get(dim, dim) for dim in shape]).astype(np.float32)
        for name, shape in inputs.items()
    }
    return model.SerializeToString(), feeds, {dim for shape in inputs.values() for dim in shape}


def reference(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


def remaining(body, outputs="y"):
    """Checks the results, and returns the names of the nodes that are left to plan."""
    model, feeds, dims = model_of(body, outputs)
    loaded = lamina.load(model, threads=1)
    results = loaded.run(feeds)
    for name, expected in reference(model, feeds).items():
        np.testing.assert_allclose(results[name], expected, rtol=2e-5, atol=2e-5, strict=True)
    plan = loaded.plan({dim: size for dim, size in SIZES.items() if dim in dims})
    labels = [entry["node"] for entry in plan["nodes"]]
    return " ".join(label.split("'")[1] for label in labels if not label.startswith("output"))


@pytest.mark.parametrize(
    "body",
    [
        f"{MATMUL}; y = Add(b, p)",
        f"{MATMUL}; q = Add(p, b3); t = Div(q, three); u = Add(r, t); y = Relu(u)",
        f"{MATMUL}; q = Mul(half, p); t = Sub(q, one); u = Mul(t, g); v = Div(u, b); y = Tanh(v)",
        f'{MATMUL}; q = Add(p, x); t = Add(q, b); y = Gelu<approximate = "tanh">(t)',
        f"{MATMUL}; q = Cast<to = 1>(p); t = Identity(q); y = PRelu(t, g)",
        f"{CONV}; q = BatchNormalization(p, c, c, c, variance); t = Sum(q, skip); y = Clip(t, zero, six)",
        f"{CONV}; q = Mul(c4, p); t = Add(q, c3); y = LeakyRelu<alpha = 0.3>(t)",
        f"{CONV}; q = Mul(p, half); t = Add(q, image); y = PRelu(t, c3)",
        f"{MATMUL}; q = Reshape(p, heads); y = Relu(q)",
        f"{CONV}; q = Sigmoid(p); y = Mul(q, p)",
        f"{CONV}; y = Selu<alpha = 2.0, gamma = 3.0>(p)",
        "p = Conv<group = 2>(image, halves); y = Div(p, c3)",
        "p = ConvTranspose<strides = [2, 2]>(image, K); q = Mul(p, c3); y = Elu(q)",
        "p = ConvTranspose<group = 2>(image, halves, c); y = BatchNormalization(p, c, c, c, variance)",
        "q = Pad(image, border); p = Conv<pads = [1, 0, 0, 1], strides = [2, 1]>(q, K); y = Relu(p)",
        'q = Pad(image, border, zero); p = Conv<auto_pad = "VALID">(q, K1); y = Add(p, c4)',
        "f = Reshape(x, flat); p = Gemm<transB = 1, alpha = 2.0>(f, W, b); z = Shape(x);"
        "q = Reshape<allowzero = 1>(p, z); t = Mul(q, g); y = Add(t, r)",
    ],
)
def test_a_product_takes_its_neighbours(body):
    assert remaining(body) == "p"


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (f"{MATMUL}; y = Add(p, row)", "p y"),  # It broadcasts.
        (f"{MATMUL}; y = Add(p, b4)", "p y"),  # It raises the rank.
        (f"{MATMUL}; y = Sub(b, p)", "p y"),
        (f"{MATMUL}; y = Add(p, p)", "p y"),
        (f"{MATMUL}; q = Relu(p); y = Add(q, b)", "p y"),
        (f"{MATMUL}; q = Add(p, r); y = Mul(q, half)", "p y"),
        (f"{MATMUL}; y = Div(p, zero)", "p y"),
        (f"{MATMUL}; q = Reshape(p, heads); y = Add(q, c)", "p q y"),
        ("q = Pad(image, border, one); y = Conv(q, K)", "q y"),
        ("q = Pad(image, crop); y = Conv(q, K)", "q y"),
        ('q = Pad<mode = "edge">(image, border); y = Conv(q, K)', "q y"),
        ('q = Pad(image, border); y = Conv<auto_pad = "SAME_UPPER">(q, K)', "q y"),
    ],
)
def test_a_product_leaves_what_would_change(body, left):
    assert remaining(body) == left


def test_a_residual_may_be_a_view_of_the_input():
    body = "a = Sin(x); t = Slice(a, last, before, second, last); p = MatMul(a, W); y = Add(p, t)"
    assert remaining(body) == "a t p"


def test_shared_weights_are_scaled_for_one_product_only():
    assert remaining(f"{MATMUL}; y = Mul(p, g); z = MatMul(r, W)", "y, z") == "p z"


@pytest.mark.parametrize(
    ("body", "outputs", "left"),
    [
        (f"{MATMUL}; y = Relu(p)", "y, p", "p y"),
        (f"{MATMUL}; q = Sigmoid(p); y = Mul(p, q)", "y, q", "p q y"),
        ("a = Sin(x); q = Cos(a); y = Exp(q)", "y, a", "a y"),
        ("a = Sin(x); y = Sin(x)", "y, a", "a"),
        ("y = Mul(x, one)", "y", ""),
    ],
)
def test_outputs_stay_available(body, outputs, left):
    assert remaining(body, outputs) == left


ERF = "a = Div(p, root2); e = Erf(a); f = Add(e, one)"
TANH = "t = Tanh(a); f = Add(one, t); k = Mul(half, p); y = Mul(k, f)"


# Only an activation can become a part of the product; a chain would stay a node of its own.
@pytest.mark.parametrize(
    "body",
    [
        f"{ERF}; k = Mul(p, f); y = Mul(k, half)",
        f"{ERF}; k = Mul(f, half); y = Mul(p, k)",
        f"{ERF}; k = Div(p, two); y = Mul(f, k)",
        "a = Mul(root_half, p); e = Erf(a); k = Mul(e, half); f = Add(k, half); y = Mul(f, p)",
        f"u = Pow(p, three); v = Mul(u, cubic); z = Add(p, v); a = Mul(z, slope); {TANH}",
        f"u = Mul(p, p); v = Mul(cubic, u); z = Add(v, one); i = Mul(p, slope); a = Mul(i, z); {TANH}",
        f"u = Pow(p, two); v = Mul(both, u); z = Add(slope, v); a = Mul(p, z); {TANH}",
        "a = Mul(p, root2); e = Sigmoid(a); y = Mul(p, e)",
        "e = HardSigmoid<alpha = 0.16666667>(p); y = Mul(p, e)",
        "a = Add(p, three); e = Clip(a, zero, six); k = Mul(p, e); y = Div(k, six)",
        "a = Add(three, p); e = Clip(a, zero, six); k = Mul(e, sixth); y = Mul(k, p)",
        "a = Softplus(p); e = Tanh(a); y = Mul(e, p)",
    ],
)
def test_gated_activations(body):
    assert remaining(f"{MATMUL}; {body}") == "p"


@pytest.mark.parametrize(
    "body",
    [
        "a = Mul(p, root2); e = Erf(a); f = Add(e, one); k = Mul(p, f); y = Mul(k, half)",
        f"{ERF}; k = Mul(p, f); y = Mul(k, sixth)",
        f"u = Pow(p, two); v = Mul(u, cubic); z = Add(p, v); a = Mul(z, slope); {TANH}",
        "a = Add(p, one); e = Sigmoid(a); y = Mul(p, e)",
        "e = HardSigmoid(p); y = Mul(p, e)",
        "a = Add(p, two); e = Clip(a, zero, six); k = Mul(p, e); y = Div(k, six)",
        "a = Softplus(r); e = Tanh(a); y = Mul(e, p)",
    ],
)
def test_other_gates_are_chains(body):
    assert remaining(f"{MATMUL}; {body}") == "p y"


CENTER = "m = ReduceMean(x, last); d = Sub(x, m)"
VARIANCE = "q = Pow(d, two); v = ReduceMean(q, last); e = Add(v, eps)"


@pytest.mark.parametrize(
    "body",
    [
        f"{CENTER}; {VARIANCE}; t = Sqrt(e); z = Div(d, t); k = Mul(z, g); y = Add(k, b)",
        f"{CENTER}; {VARIANCE}; t = Pow(e, minus_half); again = Sub(x, m); z = Mul(t, again); y = Mul(b3, z)",
        f"{CENTER}; q = Mul(d, d); u = ReduceSum(q, last); v = Div(u, eight); e = Add(eps, v); t = Sqrt(e);"
        "i = Reciprocal(t); z = Mul(d, i); y = Add(b, z)",
        f"d = Cast<to = 1>(x); {VARIANCE}; t = Sqrt(e); i = Div(one, t); z = Mul(x, i); y = Mul(g, z)",
        "m = ReduceMean(image, second); d = Sub(image, m); q = Pow(d, two); v = ReduceMean(q, second);"
        "e = Add(v, eps); t = Sqrt(e); z = Div(d, t); k = Mul(c3, z); y = Add(k, c4)",
    ],
)
def test_norms(body):
    assert remaining(body) == "z"


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (f"m = ReduceMean(x, second); d = Sub(x, m); {VARIANCE}; t = Sqrt(e); y = Div(d, t)", "m d y"),
        (f"m = ReduceMean(r, last); d = Sub(x, m); {VARIANCE}; t = Sqrt(e); y = Div(d, t)", "m d y"),
        (f"{CENTER}; {VARIANCE}; t = Sqrt(e); y = Div(x, t)", "m q v t y"),
        (f"{CENTER}; {VARIANCE}; t = Sqrt(e); y = Mul(d, t)", "m d q v t y"),
        ("q = Mul(x, x); v = ReduceSum(q, last); t = Sqrt(v); y = Div(x, t)", "q v t y"),
        ("q = Mul(x, x); v = ReduceMean(q, last); t = Sqrt(v); e = Add(t, eps); y = Div(x, e)", "q v e y"),
        (f"{CENTER}; {VARIANCE}; t = Sqrt(e); z = Div(d, t); k = Add(z, b); y = Mul(k, g)", "z y"),
    ],
)
def test_near_norms(body, left):
    assert remaining(body) == left


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("a = Add(zero, x); q = Div(a, one); z = Shape(x); e = Expand(q, z); y = Softmax(e)", "y"),
        ("a = Slice(x, first, end, second); q = Concat<axis = 0>(a); y = Softmax(q)", "y"),
        ("a = Pad(image, nothing); y = Softmax(a)", "y"),
        ("a = Slice(x, last, before, second, last); y = Softmax(a)", "a y"),
        ("a = Sub(zero, x); y = Softmax(a)", "a y"),
        ("a = Transpose<perm = [1, 2, 0]>(x); q = Transpose<perm = [2, 0, 1]>(a); y = Softmax(q)", "y"),
        ("a = Transpose<perm = [1, 2, 0]>(x); q = Transpose(a); y = Softmax(q)", "q y"),
        ("a = Unsqueeze(x, first); q = Flatten<axis = 3>(a); t = Unsqueeze(q, last); y = Sin(t)", "t y"),
        ("a = Softmax(x); q = Softmax(x); y = Add(a, q)", "a y"),
        ("a = Softmax(x); q = Softmax<axis = 1>(x); y = Add(a, q)", "a q y"),
        ("a = Clip(x, zero); q = Clip(x, one); y = Concat<axis = 0>(a, q)", "a q y"),
        ("a = CumSum(x, last); q = CumSum(x, second); y = Add(a, q)", "a q y"),
    ],
)
def test_no_ops_and_duplicates(body, left):
    assert remaining(body) == left


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("a = Mul(x, g); q = Add(a, row); t = Sigmoid(q); y = Sub(half, t)", "y"),
        ("a = Add(x, r); q = Sin(a); t = Cos(a); u = Mul(q, t); y = Mul(u, a)", "y"),
        ("a = Greater(x, r); q = Not(a); t = Where(q, x, two); u = Cast<to = 1>(a); y = Add(t, u)", "y"),
        ("a = Exp(row); q = Mul(a, x); y = Abs(q)", "a y"),  # The smaller node is computed once.
        ("z = Shape(x); m = ReduceMax(x, last); e = Expand(m, z); a = Sin(e); y = Add(a, x)", "m e y"),
        (f"{CONV}; a = Mul(p, skip); q = Add(a, c3); y = Max(q, image)", "p y"),
    ],
)
def test_chains(body, left):
    assert remaining(body) == left


def test_a_long_chain_is_cut():
    steps = [f"v{i + 1} = {'Sin' if i % 2 else 'Cos'}(v{i})" for i in range(30)]
    assert remaining(f"v0 = Identity(x); {';'.join(steps)}; y = Identity(v30)") == "v12 v24 v30"


@pytest.mark.parametrize(
    "shapes", [((3, 700), (3, 700)), ((1, 700), (3, 1)), ((3, 1), (1, 8)), ((0, 8), (1, 8))]
)
def test_broadcasting_that_is_decided_at_run_time(shapes):
    model = parse(
        "(float[a, b] x, float[c, d] r) => (y, z) {"
        "  e = Exp(x)  q = Mul(e, r)  t = Tanh(q)  y = Add(t, x)"
        "  u = ReduceSum(x, last)  p = MatMul(u, W)  v = ReduceSum(r, last)  k = Mul(v, W)  z = Add(p, k) }",
        last=np.array([-1]),
        W=np.linspace(-1, 1, 8, dtype=np.float32).reshape(1, 8) / 64,
    ).SerializeToString()
    random = np.random.default_rng(0)
    feeds = {
        name: random.normal(size=shape).astype(np.float32) for name, shape in zip("xr", shapes, strict=True)
    }
    results = lamina.load(model).run(feeds)
    for name, expected in reference(model, feeds).items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(("second", "launches"), [("Add(t, g)", 2), ("Identity(t)", 2), ("Relu(t)", 3)])
def test_products_of_one_factor_are_merged(second, launches):
    body = f"{MATMUL}; q = Add(p, b); V = Transpose(W); t = MatMul(x, V); z = {second}; y = Max(q, z)"
    remaining(body)
    assert lamina.load(model_of(body, "y")[0]).plan({"n": 2, "s": 5})["launches"] == launches
