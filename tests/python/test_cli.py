"""The `lamina` command."""

import itertools
import json
import subprocess

import numpy as np
import onnx
import pytest

import lamina
from small_models import EXAMPLES, UNET, parse

SIZES = ["--dim", "batch=1", "--dim", "height=8", "--dim", "width=12"]


@pytest.fixture
def save(tmp_path):
    def save(model):
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def test_demo(command):
    done = subprocess.run([EXAMPLES / "demo.sh", command], capture_output=True, text=True, check=True)
    assert "Tiled groups" in done.stdout and "the same, bit for bit" in done.stdout
    assert "Nearest valid sizes" in done.stdout


def test_version_and_help(cli):
    assert cli("--version").stdout == f"lamina {lamina.__version__}\n"
    for name in ("run", "shapes", "plan", "slice", "bench"):
        assert name in cli("--help").stdout
        assert f"Examples:\n  lamina {name} " in cli(name, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "region"),
    [
        ([], ...),
        (["--region", "logits[:, :, 2:6, -4:]"], np.s_[:, :, 2:6, -4:]),
        (["--region", "[..., :3]", "--threads", "1"], np.s_[..., :3]),
    ],
)
def test_run_writes_what_python_returns(cli, tmp_path, arguments, region):
    image = np.random.default_rng(0).standard_normal((1, 3, 8, 12), np.float32)
    np.save(tmp_path / "in.npy", image)
    folder = tmp_path / "new" / "folder"
    cli("run", "-i", f"image={tmp_path}/in.npy", UNET, "-o", folder, *arguments)
    expected = lamina.load(UNET).run({"image": image})["logits"][region]
    assert [path.name for path in folder.iterdir()] == ["logits.npy"]
    np.testing.assert_allclose(np.load(folder / "logits.npy"), expected, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("dtype", "shape", "order", "version"),
    [
        ("<f4", (2, 3, 4), "F", 1),
        (">f8", (2, 3), "F", 2),
        (">i2", (5,), "C", 3),
        ("<f2", (), "C", 1),
        ("?", (4, 2), "C", 1),
        ("u8", (0, 3), "C", 1),
    ],
)
def test_npy_files(cli, save, tmp_path, dtype, shape, order, version):
    array = np.random.default_rng(0).integers(0, 9, shape).astype(dtype, order=order)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, array, (version, 0))
    native = array.astype(array.dtype.newbyteorder("="))
    model = parse("() => (y) { y = Identity(x) }")
    code = onnx.helper.np_dtype_to_tensor_dtype(native.dtype)
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", code, shape))
    cli("run", save(model), "-i", tmp_path / "x.npy", "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), native, strict=True)


def test_output_names_become_distinct_files_in_the_folder(cli, save, tmp_path):
    model = parse('(float[2] x) => ("../y", ".._y") { "../y" = Neg(x)  ".._y" = Abs(x) }')
    document = json.loads(cli("run", save(model), "--random", "-o", tmp_path / "out", "--json").stdout)
    assert document["outputs"] == {
        "../y": {"dtype": "float32", "shape": [2], "file": f"{tmp_path}/out/.._y_2.npy"},
        ".._y": {"dtype": "float32", "shape": [2], "file": f"{tmp_path}/out/.._y.npy"},
    }
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".._y.npy", ".._y_2.npy"]


def test_made_up_inputs_match_the_given_ones(cli, save, tmp_path):
    model = parse(
        "(float[n, m] x, int64[n, m] ids, int64[n, m] mask, float16[m] half) => (ids, mask, half) {}"
    )
    np.save(tmp_path / "x.npy", np.zeros((4, 50), np.float32))
    cli("run", save(model), "-i", f"x={tmp_path}/x.npy", "--random", "-o", tmp_path)
    ids, mask, half = (np.load(tmp_path / f"{name}.npy") for name in ("ids", "mask", "half"))
    assert ids.shape == (4, 50) and set(ids.flat) == {0, 1} and mask.all()
    assert -1 <= half.min() < -0.5 and 0.5 < half.max() < 1


def test_run_without_a_folder_summarises(cli, save):
    model = parse("() => (w) {}", w=np.float16([-1.5, np.nan, 0.25, 4.25]))
    assert cli("run", save(model)).stdout == "w: float16 [4]  min -1.5, mean 1, max 4.25, 1 NaN\n"


def test_run_chosen_tensors_of_a_replaced_shape(cli):
    done = cli("run", UNET, "--random", "--shape", "image=2,3,s,s", "--dim", "s=8", "--output", "pool1")
    assert done.stdout.startswith("pool1: float32 [2, 8, 4, 4]")


def test_shapes(cli):
    summary, table = cli("shapes", UNET).stdout, cli("shapes", UNET, "--all").stdout
    assert "logits" in summary and "height % 4 == 0" in summary and "pool1" not in summary
    assert "pool1" in table and "height//2" in table
    document = json.loads(cli("shapes", UNET, "--json", "--dim", "height=16:64").stdout)
    assert document == lamina.infer_shapes(UNET, dims={"height": (16, 64)})


def test_profile(cli, tmp_path):
    document = json.loads(cli("bench", UNET, *SIZES, "--runs", 1, "--json").stdout)
    planned = json.loads(cli("plan", UNET, *SIZES, "--json").stdout)["flops"]
    assert sum(row["gflops"] * row["ms"] * 1e6 for row in document["operators"]) == pytest.approx(planned)
    assert all(row["gb_per_s"] > 0 for row in document["nodes"])

    cli("run", UNET, *SIZES, "--random", "--threads", 1, "--profile", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["args"]["node"] for event in events} == {row["node"] for row in document["nodes"]}
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(events))


def test_bench(cli):
    document = json.loads(cli("bench", UNET, *SIZES, "--runs", 5, "--json").stdout)
    assert (document["runs"], document["inputs"]) == (5, {"image": [1, 3, 8, 12]})
    assert 0 < document["min_ms"] <= document["median_ms"] <= document["p90_ms"]
    assert "3 calls" in cli("bench", UNET, *SIZES, "--seconds", 0).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "Usage"),
        (["fly"], 2, "fly"),
        (["shape", UNET], 2, "Did you mean `lamina shapes`?"),
        (["rnu", UNET, "--random"], 2, "Did you mean `lamina run`?"),
        (["plan", UNET, "--dim", "batch=1"], 1, "add --dim height=SIZE --dim width=SIZE"),
        (["run"], 2, "MODEL"),
        (["run", UNET, "--threads", "0"], 2, "--threads"),
        (["shapes", UNET, "--dim", "height"], 2, "NAME=SIZE"),
        (["shapes", UNET, "--dim", "height=8:4"], 2, "NAME=MIN:MAX"),
        (["shapes", UNET, "--shape", "image=1,,3"], 2, "--shape"),
        (["run", UNET, "--random", *SIZES, "--region", "logits[0]"], 2, "BEGIN:END"),
        (["shapes", "absent.onnx"], 1, "absent.onnx"),
        (["shapes", UNET, "--dim", "depth=4"], 1, "depth"),
        (["run", UNET], 1, "-i image=FILE.npy"),
        (["run", UNET, "-i", "image=absent.npy"], 1, "absent.npy"),
        (["run", UNET, "-i", f"image={UNET}"], 1, "not a .npy file"),
        (["run", UNET, "--random", *SIZES, "-o", UNET], 1, "cannot create"),
        (["bench", UNET, "--dim", "batch=1"], 1, "add --dim height=SIZE --dim width=SIZE"),
    ],
)
def test_failures(cli, arguments, status, message):
    done = cli(*arguments, status=status)
    assert message in done.stderr
    assert done.stdout == ""


def test_help_names_every_input_format(cli):
    assert ".npy, .npz or .pb" in cli("run", "--help").stdout.splitlines()[0]


def test_names_cannot_steer_the_terminal(cli, save):
    path = save(parse('(float[2] "\x1b[2J") => ("\x1b[2J") {}'))
    for output in (
        cli("shapes", path).stdout,
        cli("run", path, "--random").stdout,
        cli("run", path, status=1).stderr,
    ):
        assert "[2J" in output and "\x1b" not in output
