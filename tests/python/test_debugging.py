"""`lamina run --dump` and `--check-finite`, and names on the terminal."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest

import graph_defs as tf
import lamina
from small_models import UNET, encode

SIZES = ["--dim", "batch=1", "--dim", "height=128", "--dim", "width=128"]
CHAIN = "(float[2, 2] x) => (y) { [neg] a = Neg(x) [root] b = Sqrt(a) [abs] c = Abs(b) [out] y = Add(c, x) }"
INF, NAN = np.inf, np.nan


def floats(*values):
    return np.array(values, np.float32)


@pytest.fixture
def run(cli, tmp_path):
    def call(model, x, *options, status=0):
        (tmp_path / "model").write_bytes(model)
        np.save(tmp_path / "x.npy", x)
        return cli("run", tmp_path / "model", "-i", tmp_path / "x.npy", *options, status=status)

    return call


@pytest.fixture
def fault(run):
    return lambda model, x, *options: run(model, x, "--check-finite", *options, status=1).stderr


def tensorflow_chain():
    nodes = [("neg", "Neg", "x"), ("root", "Sqrt", "neg"), ("y", "Abs", "root")]
    return tf.graph(tf.placeholder("x", 2, 2), *(tf.node(*each, T=tf.dtype("float32")) for each in nodes))


def test_dumps_lie_beside_the_outputs(run, tmp_path):
    x = -floats([1, 4], [9, 16])
    run(encode(CHAIN), x, "--dump", "[ab]", "--dump", "a", "--region", "[:1]", "-o", tmp_path / "out")
    files = {path.stem: np.load(path).tolist() for path in (tmp_path / "out").iterdir()}
    assert files == {"y": [[0, -2]], "a": [[1, 4], [9, 16]], "b": [[1, 2], [3, 4]]}


@pytest.mark.parametrize("pattern", ["root", "root:0", "r*", "*oot"])
def test_dumps_of_tensorflow(run, pattern):
    first, second = run(tensorflow_chain(), -floats([1, 4], [9, 16]), "--dump", pattern).stdout.splitlines()
    assert first.startswith("y") and second.startswith("root") and "mean 2.5" in second


def test_a_tensor_is_dumped_once_however_it_is_spelt(run):
    done = run(tensorflow_chain(), floats([1, 4], [9, 16]), "--dump", "root", "--dump", "[nry]*", "--json")
    assert list(json.loads(done.stdout)["outputs"]) == ["y", "root", "neg:0"]


def test_more_dumps_than_descriptors_and_no_reader(command, tmp_path):
    nodes = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(300))
    (tmp_path / "model").write_bytes(encode(f"(float[2] t0) => (t300) {{ {nodes} }}"))
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(
        [command, "run", tmp_path / "model", "--random", "--dump", "*", "-o", tmp_path / "out"],
        stdout=writer,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    os.close(writer)
    files = {path.name: np.load(path) for path in (tmp_path / "out").iterdir()}
    assert len(files) == 300
    assert all((files[f"t{index}.npy"] == -files[f"t{index + 1}.npy"]).all() for index in range(1, 300))


def test_a_dump_that_is_no_tensor_writes_nothing(run, tmp_path):
    model = encode("(float[2] x) => (y) { a = SequenceConstruct(x, x) y = ConcatFromSequence<axis = 0>(a) }")
    done = run(model, floats(1, 2), "--dump", "a", "-o", tmp_path / "out", status=1)
    assert "'a' is not a tensor" in done.stderr and list((tmp_path / "out").iterdir()) == []


def test_dumps_keep_to_the_budget(cli, tmp_path):
    common = ["run", UNET, "--random", *SIZES, "--deterministic", "--dump", "join*", "-o"]
    cli(*common, tmp_path / "free")
    cli(*common, tmp_path / "tiled", "--memory-budget", "512K")
    files = list((tmp_path / "free").iterdir())
    assert {path.stem for path in files} == {"logits", "join1", "join1.up", "join2", "join2.up"}
    assert all(path.read_bytes() == (tmp_path / "tiled" / path.name).read_bytes() for path in files)


@pytest.mark.parametrize("pattern", ["nothing", "no*"])
def test_a_dump_that_finds_nothing(run, pattern):
    assert f"'{pattern}'" in run(encode(CHAIN), floats([1, 1], [1, 1]), "--dump", pattern, status=1).stderr


@pytest.mark.parametrize(
    ("name", "dtype"), [("float", "float32"), ("double", "float64"), ("float16", "float16")]
)
def test_the_node_inside_a_fused_chain_is_named(fault, tmp_path, name, dtype):
    message = fault(encode(CHAIN.replace("float", name)), np.array([[-1, -1], [1, 1]], dtype), "-o", tmp_path)
    assert message == "lamina: Sqrt 'root' makes NaN in 'b' at [1, 0] of [2, 2]\n"
    assert np.isnan(np.load(tmp_path / "y.npy")[1]).all()


def test_a_tensorflow_node_is_named(fault):
    assert "Sqrt 'root' makes NaN in 'root:0' at [0, 1]" in fault(tensorflow_chain(), floats([0, 1], [0, 0]))


def test_inputs_and_weights_are_blamed(fault):
    assert "input 'x' already holds NaN at [0, 1]" in fault(encode(CHAIN), floats([0, NAN], [0, 0]))
    weight = np.ones((2, 600), np.float32)
    weight[1, 7] = NAN
    model = encode("(float[600] x) => (y) { t = Transpose(w) y = MatMul(x, t) }", w=weight)
    assert "weight 'w' already holds NaN at [1, 7]" in fault(model, np.ones(600, np.float32))


def test_a_node_that_is_folded_at_load(fault):
    model = encode("(float[2] x) => (y) { [log] a = Log(w) y = Add(x, a) }", w=floats(1, -1))
    assert "Log 'log' makes NaN in 'a' at [1]" in fault(model, floats(0, 0))


def test_an_infinity_is_traced_back(fault):
    model = encode("(float[2] x) => (y) { [exp] a = Exp(x) b = Relu(a) [sub] y = Sub(b, a) }")
    message = fault(model, floats(1, 100))
    assert message.startswith("lamina: Sub 'sub' makes NaN in 'y' at [1]")
    assert "infinity in 'b': Exp 'exp' makes +inf in 'a' at [1]" in message
    message = fault(encode("(float[2] x) => (y) { [exp] a = Exp(x) y = Relu(a) }"), floats(1, 100))
    assert "output 'y' holds +inf at [1]" in message and "Exp 'exp' makes +inf" in message


def test_masks_are_no_fault_unless_they_hide_a_whole_row(run, fault):
    graph = "(float[2] x) => (y, masked) { masked = Add(x, mask) [softmax] y = Softmax(masked) }"
    assert run(encode(graph, mask=floats(0, -INF)), floats(1, 2), "--check-finite").stderr == ""
    message = fault(encode(graph, mask=floats(-INF, -INF)), floats(1, 2))
    assert "Softmax 'softmax' makes NaN" in message and "weight 'mask' already holds -inf" in message


LOOP = """(float[2] x) => (y) {
    [repeat] y = Loop(trips, "", x) <body = step (int64 i, bool go, float[2] v) => (go, float[2] next) { %s }>
}"""


def test_inside_a_loop(run, fault):
    model = encode(LOOP % "[log] next = Log(v)", trips=np.array(3))
    message = fault(model, floats(1e30, 2))
    assert "Log 'log' makes NaN in 'next' at [1] of [2], on its run 3 inside Loop 'repeat'" in message
    run(model, floats(1e30, 1e30), "--check-finite")

    model = encode(LOOP % "d = Sub(v, v) e = Add(d, v) [exp] next = Exp(e)", trips=np.array(5))
    assert "in 'next': Exp 'exp' makes +inf in 'next' at [0] of [2], on its run 2" in fault(
        model, floats(5, 0)
    )


def test_a_dump_inside_a_loop_is_refused(run):
    model = encode(LOOP % "next = Log(v)", trips=np.array(3))
    assert "inside a loop" in run(model, floats(1, 2), "--dump", "next", status=1).stderr


def test_the_check_has_the_time_limit(fault):
    # The loop is endless only in the check, which rounds the square to float16.
    prelude = "s = Mul(x, x) q = Div(s, x) endless = IsInf(q) trips = Where(endless, many, one) [repeat]"
    graph = (LOOP % "next = Neg(v)").replace("float[2]", "float16").replace("[repeat]", prelude)
    model = encode(graph, many=np.array(2**62), one=np.array(1))
    message = fault(model, np.float16(300), "--time-limit", 1)
    assert message == "lamina: --check-finite: the call passed its time limit of 1 s\n"


def test_a_check_that_cannot_run_does_not_hide_the_error(fault):
    model = encode("(float[n] x) => (y) { a = Sqrt(x) i = Cast<to = 7>(a) y = Gather(x, i) }")
    assert "out of range" in fault(model, np.full(100_000, 1e12, np.float32), "--memory-budget", "64K")


def test_only_the_branch_that_is_taken_counts(run, fault):
    graph = """(bool x) => (y) { y = If(x) <
        then_branch = a () => (float[1] p) { [root] p = Sqrt(w) },
        else_branch = b () => (float[1] q) { q = Abs(w) }> }"""
    run(encode(graph, w=floats(-1)), np.array(False), "--check-finite")
    assert "Sqrt 'root' makes NaN" in fault(encode(graph, w=floats(-1)), np.array(True))


def test_the_check_keeps_to_the_budget_or_says_so(cli):
    common = ["run", UNET, "--random", *SIZES, "--check-finite", "--memory-budget"]
    cli(*common, "16M")
    done = cli(*common, "512K", status=1)
    assert "logits" in done.stdout and "cannot keep within the memory budget" in done.stderr


def test_names_are_escaped_by_every_command(cli, tmp_path):
    name = "a\x1b[2J\x9b\u202e\u2066\r\nz\U000e0041\u00e9".encode() + b"\xff\xc0\x9b"
    mark, dim = "N" * len(name), "D" * len(name)
    model = encode(f"(float[{dim}] I{mark}) => (O{mark}) {{ [{mark}] O{mark} = Sqrt(I{mark}) }}")
    path = tmp_path / "model.onnx"
    path.write_bytes(model.replace(mark.encode(), name).replace(dim.encode(), name))
    common = [path, "--shape", "I" + name.decode(errors="surrogateescape") + "=64"]
    commands = [["shapes", "--all"], ["plan"], ["slice"], ["bench", "--runs", "1"], ["run", "--random"]]
    commands += [["run", "--random", "-o", tmp_path]]
    texts = [cli(*each, *common).stdout for each in commands]
    texts += [cli("run", *common, "--random", "--check-finite", status=1).stderr]
    texts += [cli("run", path, status=1).stderr, cli("run", path, common[2], status=2).stderr]
    for text in texts:
        assert r"\u001b[2J\u009b\u202e\u2066\u000d\u000az\udb40\udc41" + "\u00e9" + r"\xff\xc0\x9b" in text
        assert text.replace("\n", "").isprintable()
    for each in commands:
        text = cli(*each, *common, "--json").stdout
        assert text.rstrip().isprintable()
        assert json.dumps(name[:-3].decode())[1:-1] in json.dumps(json.loads(text))


FORGED = "a\n  forged\x1b"
ESCAPED = r"a\u000a  forged\u001b"


def with_name(graph, name=FORGED):
    """A model in which `name` takes the place of NAME."""
    name = os.fsencode(name)
    mark = "N" * len(name)
    return encode(graph.replace("NAME", mark)).replace(mark.encode(), name)


@pytest.mark.parametrize(
    ("graph", "lines"),
    [
        ("(float[3] NAME) => (y) { y = Neg(NAME) }", 1),
        ("(float[2] x) => (y) { [NAME] y = local.NAME(x) }", 2),
        ("(float[2] x) => (y) { [NAME] NAME = Exp(x) y = Sub(NAME, NAME) }", 2),
    ],
)
def test_a_name_adds_no_line_to_a_message(fault, graph, lines):
    message = fault(with_name(graph), floats(1, 100))
    assert ESCAPED in message and message.count("\n") == lines


def test_a_name_does_not_cut_the_finding_short(fault):
    model = with_name("(float[2] x) => (y) { [NAME] y = Sqrt(x) }", b"a\0b")
    assert r"Sqrt 'a\u0000b' makes NaN" in fault(model, floats(1, -1))


def test_a_name_adds_no_line_to_a_report(cli, tmp_path):
    model, target = tmp_path / "model", tmp_path / "target.json"
    model.write_bytes(with_name("(float[NAME] x) => (y) { [NAME] y = Neg(x) }"))
    target.write_text(json.dumps({"name": FORGED}))
    for command, *options in [
        ["plan", "--largest", FORGED, "--memory-budget", "1M"],
        ["plan", "--shape", "x=2", "--target", target],
        ["slice", "--shape", "x=2", "--node", "y"],
    ]:
        assert ESCAPED in cli(command, model, *options).stdout.splitlines()[0]


def test_names_are_escaped_in_exceptions():
    with pytest.raises(lamina.InputError) as caught:
        lamina.load(with_name("(float[2] NAME) => (y) { y = Neg(NAME) }")).run({})
    assert ESCAPED in str(caught.value) and str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("a\x7f\x9b\u202e\u00e9".encode() + b"\xff", "a___\u00e9_"),
        (("x" + "\u00e9" * 150).encode(), "x" + "\u00e9" * 99 + "_"),
    ],
    ids=["controls", "long"],
)
def test_file_names_are_plain_text(run, tmp_path, name, stem):
    model = with_name("(float[2] x) => (NAME) { NAME = Neg(x) }", name)
    (output,) = json.loads(run(model, floats(1, 2), "-o", tmp_path / "out", "--json").stdout)[
        "outputs"
    ].values()
    assert output["file"] == f"{tmp_path}/out/{stem}.npy" and np.load(output["file"]).tolist() == [-1, -2]


def test_a_sole_nan_is_printed_without_a_sign(run):
    assert run(encode("(float[1] x) => (y) { y = Sqrt(x) }"), floats(-1)).stdout == "y: float32 [1]  NaN\n"
