"""`lamina shapes`: names, options, explanations and --require-known."""

import json
import unicodedata

import numpy as np
import pytest
from onnx import TensorProto, helper

import graph_defs
import lamina
from small_models import UNET, encode, parse

WEIGHTS = np.ones((4, 4, 3, 3), np.float32)
PAST_UNKNOWN = """(float[n, 4, h, w] x) => (c, r, other) <int64[2] target = {2, 8}> {
    u = local.Mystery(x)  a = Relu(u)  c = Conv(a, k)  r = Reshape(a, target)  other = Transpose(x) }"""
BRANCHES = """(float[n, 4] x, bool flag) => (y) {
    y = If(flag) <
        then_branch = t () => (twice) { twice = Concat<axis = 0>(x, x) },
        else_branch = e () => (found) { where = NonZero(x)  found = Cast<to = 1>(where) }> }"""


def traces(model, tensor, **options):
    return lamina.infer_shapes(model, explain=tensor, **options)["explanation"]


def places(steps):
    return [(step.get("size"), step["tensor"], step.get("axis", step.get("element"))) for step in steps]


def identity_with(names):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, names)
    return helper.make_model(
        helper.make_graph([], "g", [x], [x]), opset_imports=[helper.make_opsetid("", 21)]
    )


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("batch size", "batch_size"),
        ("2*n", "dim_2_n"),
        ("lambda", "lambda_"),
        ("_n", "n"),
        ("höhe", "höhe"),
        ("高さ", "高さ"),
        ("длина 2", "длина_2"),
        ("a×b", "a_b"),  # noqa: RUF001
        ("x²", "x"),
    ],
)
def test_dim_names_become_identifiers(source, name):
    model = identity_with([source]).SerializeToString()
    assert lamina.infer_shapes(model)["symbols"][name].get("source_name", name) == source
    for given in (source, name):
        assert lamina.infer_shapes(model, dims={given: 5})["values"]["x"]["shape"] == [5]


def test_python_reads_every_kept_letter_as_it_is():
    letters = [chr(code) for code in range(0x80, 0xD800)]
    names = ["".join(letters[start::32]) for start in range(32)]
    symbols = lamina.infer_shapes(identity_with(names).SerializeToString())["symbols"]
    assert len(symbols) == 32
    assert all(name.isidentifier() and unicodedata.normalize("NFKC", name) == name for name in symbols)


def test_from_static_to_general():
    model = encode("(float[1, 4, 8, 8] x) => (y) { y = Conv<strides = [2, 2]>(x, k) }", k=WEIGHTS)
    general = {"x": ["n", 4, "h", "w"]}
    assert lamina.infer_shapes(model)["values"]["y"]["shape"] == [1, 4, 3, 3]
    free = lamina.infer_shapes(model, input_shapes=general)
    assert [eval(str(dim), {"n": 2, "h": 9, "w": 20}) for dim in free["values"]["y"]["shape"]] == [2, 4, 4, 9]
    assert len(free["rules"]) == 2
    bounded = lamina.infer_shapes(model, input_shapes=general, dims={"n": 2, "h": (3, 99), "w": 20})
    assert bounded["values"]["y"]["shape"] == [2, 4, free["values"]["y"]["shape"][2], 9]
    assert (bounded["rules"], bounded["symbols"]["h"]) == ([], {"min": 3, "max": 99})


def test_analysis_goes_on_past_an_unknown_operator(cli, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(encode(PAST_UNKNOWN, k=WEIGHTS))
    shapes = {name: value["shape"] for name, value in lamina.infer_shapes(path)["values"].items()}
    assert (shapes["a"], shapes["r"], shapes["other"]) == (None, [2, 8], ["w", "h", 4, "n"])
    assert (len(shapes["c"]), shapes["c"][1]) == (4, 4)
    assert "Mystery 'u'  Lamina does not know this operator, and goes on" in cli("shapes", path).stdout


def test_a_trace_skips_the_nodes_that_keep_a_dim():
    model = encode(
        """(float[n, 4, h, w] x) => (y) { a = Relu(x)  c = Conv<pads = [1, 0, 1, 0]>(a, k)
        b = Relu(c)  y = Transpose(b) }""",
        k=WEIGHTS,
    )
    assert list(map(places, traces(model, "y")["dims"])) == [
        [("w - 2", "c", 3), ("w", "x", 3)],
        [("h", "x", 2)],
        [("4", "k", 0)],
        [("n", "x", 0)],
    ]


def test_a_trace_follows_shape_arithmetic_and_each_source():
    model = encode("""(float[past] p, float[3, seq] x) => (y, u) <int64[1] one = {1}, int64[1] seven = {7}> {
        s = Shape(x)  g = Gather(s, one)  q = Shape(p)  total = Add(g, q)
        shape = Concat<axis = 0>(total, seven)  y = ConstantOfShape(shape)  u = Unsqueeze(p, one) }""")
    total, seven = traces(model, "y")["dims"]
    assert places(total) == [("past + seq", "total", 0), ("seq", "x", 1), ("past", "p", 0)]
    assert (places(seven), seven[0]["why"]) == ([("7", "seven", 0)], "a constant")
    (added,) = traces(model, "u")["dims"][1]
    assert (added["node"], "attributes" in added["why"]) == ("Unsqueeze 'u'", True)


@pytest.mark.parametrize(
    ("graph", "tensor", "why", "advice"),
    [
        ("(float[] x) => (y) { a = Relu(x)  y = Neg(a) }", "x", "this input's rank", "--shape x="),
        ("(float[2] x) => (y) { u = local.Mystery(x)  y = Neg(u) }", "u", "does not know", "function"),
        (
            "(float[2] x, int64[1] a) => (y) { u = Unsqueeze(x, a)  y = Neg(u) }",
            "u",
            "values of 'a'",
            "constant",
        ),
        ("(float[2] x, int64[k] s) => (y) { y = Reshape(x, s) }", "y", "size of 's'", "--dim"),
        ("(float[n] x) => (y) { i = NonZero(x)  y = Neg(i) }", "i", "is at most n", "as the model runs"),
        ("(int64[2] s) => (y) { y = ConstantOfShape(s) }", "s", "values of 's'", "constant"),
        ("(float[] x, float[4, 4, 3, 3] k) => (y) { y = Conv(x, k) }", "x", "this input's rank", "--shape"),
    ],
)
def test_a_trace_ends_where_knowledge_is_lost(graph, tensor, why, advice):
    explanation = traces(encode(graph), "y")
    last = (explanation["rank"] or explanation["dims"][-1])[-1]
    assert last["tensor"] == tensor
    assert why in last["why"]
    assert advice in last["advice"]


def test_a_trace_leaves_a_subgraph():
    assert places(traces(encode(BRANCHES), "twice")["dims"][0]) == [("2*n", "twice", 0), ("n", "x", 0)]


def test_a_wrong_name_gets_suggestions():
    with pytest.raises(lamina.InputError, match=r"no tensor named 'Othr'.*did you mean 'other'"):
        traces(encode(PAST_UNKNOWN, k=WEIGHTS), "Othr")


def test_the_command_explains(cli, tmp_path):
    path = tmp_path / "model.onnx"
    chain = "  ".join(f"t{index + 1} = Concat<axis = 0>(t{index}, t{index})" for index in range(20))
    path.write_bytes(encode(f"(float[n] t0) => (t20) {{ {chain} }}"))
    text = cli("shapes", path, "--explain", "t20").stdout
    assert "7 more" in text
    assert " ".join(text.splitlines()[-1].split()) == "n axis 0 of 't0' an input of the model"
    document = json.loads(cli("shapes", path, "--explain", "t20", "--json").stdout)
    assert document == lamina.infer_shapes(path, explain="t20")
    assert len(document["explanation"]["dims"][0]) == 21


def test_an_input_of_an_unsupported_type(cli, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(encode("(string[2] s, float[2] x) => (t, y) { t = Identity(s)  y = Relu(x) }"))
    printed = cli("shapes", path).stdout
    assert "s  unsupported" in printed.split("Outputs")[0]
    assert "input 's'  the dtype string is not supported" in printed
    assert "operator" not in printed
    with pytest.raises(
        lamina.UnsupportedError, match=r"uses a type that .*\s+Input with the dtype string \(input 's'\)"
    ):
        lamina.load(path)
    with pytest.raises(lamina.UnsupportedError, match="an operator that Lamina cannot run, and a type that"):
        lamina.load(encode("(string[2] s) => (t) { t = local.Mystery(s) }"))


def test_a_placeholder_of_an_unsupported_type(cli, tmp_path):
    path = tmp_path / "model.pb"
    path.write_bytes(graph_defs.graph(graph_defs.placeholder("text", of="string")))
    assert "Placeholder of string is not supported" in cli("shapes", path, "--output", "text").stdout


def test_require_known(cli, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(encode(PAST_UNKNOWN, k=WEIGHTS))
    cli("shapes", path, "--require-known", "Reshape,Transpose,LSTM")
    cli("shapes", UNET, "--require-known", "Conv")
    for operators, message in [
        ("Reshape,Conv", "Conv 'c': output 'c' has an unknown dim"),
        ("Relu", "Relu 'a': output 'a' has unknown rank"),
        ("local.Mystery", "Mystery 'u'"),
        ("conv", "did you mean 'Conv'"),
        ("Cnov", "did you mean 'Conv'"),
    ]:
        done = cli("shapes", path, "--require-known", operators, "-o", tmp_path / "out.onnx", status=1)
        assert message in done.stderr
    assert not (tmp_path / "out.onnx").exists()


def test_require_known_looks_into_subgraphs():
    lamina.infer_shapes(encode(BRANCHES), require_known=["Concat"])
    with pytest.raises(lamina.ModelError, match="Cast 'found': output 'found'"):
        lamina.infer_shapes(encode(BRANCHES), require_known=["Concat", "Cast"])


def test_require_known_takes_the_names_of_old_operators():
    model = parse("(float[] x, int64[1] i, float[1] u) => (y) { y = Scatter(x, i, u) }", opset=9)
    with pytest.raises(lamina.ModelError, match="Scatter 'y'"):
        lamina.infer_shapes(model.SerializeToString(), require_known=["Scatter"])
