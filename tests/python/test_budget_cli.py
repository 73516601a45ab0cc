"""`lamina plan`, `lamina slice`, and runs that stream their files."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

import lamina
from small_models import COUNTER, UNET, encode, parse

SIZES = ["--dim", "batch=1", "--dim", "height=256", "--dim", "width=256"]
DIMS = {"batch": 1, "height": 256, "width": 256}


def save(folder, graph, **weights):
    onnx.save(parse(graph, **weights), folder / "model.onnx")
    return folder / "model.onnx"


def test_plan_is_that_of_python(cli):
    arguments = ["plan", UNET, *SIZES, "--memory-budget", "1MiB", "--threads", "2"]
    expected = lamina.load(UNET, dims=DIMS, memory_budget="1MiB", threads=2).plan()
    assert json.loads(cli(*arguments, "--json").stdout) == expected
    summary = cli(*arguments).stdout
    assert "of a budget of 1" in summary and f"{expected['groups'][0]['tiles']} tiles of" in summary


def test_largest(cli):
    arguments = [
        "plan",
        UNET,
        "--dim",
        "batch=1",
        "--dim",
        "width=8",
        "--dim",
        "height=1:70",
        "--largest",
        "height",
    ]
    assert "height that the model allows is 68" in cli(*arguments, "--memory-budget", "8M").stdout
    assert "--memory-budget" in cli(*arguments, status=2).stderr


@pytest.mark.parametrize("name", ["run", "bench", "plan"])
def test_bad_budgets(cli, name):
    arguments = [name, UNET, "--dim", "batch=1", "--dim", "height=8", "--dim", "width=8", "--deterministic"]
    arguments += ["--random"] if name == "run" else []
    assert "'lots' is not a size" in cli(*arguments, "--memory-budget", "lots", status=2).stderr
    assert "budget" in cli(*arguments, "--memory-budget", "16", status=1).stderr


def test_slice_predicts_every_aligned_tile(cli):
    found = json.loads(cli("slice", UNET, *SIZES, "--region", "[:, :, 64:96, :8]", "--json").stdout)
    model = lamina.load(UNET)
    needed = model.input_regions({"logits": np.s_[:, :, 64:96, :8]}, DIMS)["image"]
    assert found["inputs"]["image"]["region"] == [[part.start, part.stop] for part in needed]
    assert [(axis["axis"], axis["output_axis"], axis["alignment"]) for axis in found["axes"]] == [
        (2, 2, 4),
        (3, 3, 4),
    ]
    before, after = found["axes"][0]["halo"]
    for begin in range(0, 256, 4):
        rows = model.input_regions({"logits": np.s_[:, :, begin : begin + 4]}, DIMS)["image"][2]
        assert (rows.start, rows.stop) == (max(begin - before, 0), min(begin + 4 + after, 256))
    assert f"halo {before} before, {after} after  alignment 4" in cli("slice", UNET, *SIZES).stdout


@pytest.mark.parametrize(
    ("node", "halo", "alignment", "step"),
    [
        ("Conv<strides = [2], pads = [2, 2]>(x, w)", [2, 1], 1, 2),
        ("Conv<dilations = [3], pads = [12, 0]>(x, w)", [12, 0], 1, 1),
        ("ConvTranspose<strides = [5]>(x, w)", [0, 0], 5, 1),
        ("Relu(x)", [0, 0], 1, 1),
    ],
)
def test_slice_of_one_window(cli, tmp_path, node, halo, alignment, step):
    model = save(
        tmp_path, f"(float[1, 1, 2000] x) => (float[1, 1, m] y) {{ y = {node} }}", w=np.ones((1, 1, 5), "f")
    )
    (axis,) = json.loads(cli("slice", model, "--json").stdout)["axes"]
    assert (axis["halo"], axis["alignment"], axis["step"]) == (halo, alignment, step)


def test_slice_does_not_guess_from_a_small_input(cli):
    found = json.loads(cli("slice", UNET, *SIZES[:4], "--dim", "width=24", "--json").stdout)
    assert [axis["halo"] is None for axis in found["axes"]] == [False, True]


def test_mapped_files_under_a_budget(cli, tmp_path):
    image = np.random.default_rng(0).standard_normal((1, 3, 768, 512), np.float32)
    np.save(tmp_path / "in.npy", image)
    arguments = ["-i", tmp_path / "in.npy", "-o", tmp_path / "out", "--deterministic"]
    assert cli("run", UNET, *arguments, "--memory-budget", "2MiB").stderr == ""
    expected = lamina.load(UNET, deterministic=True).run({"image": image})["logits"]
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "logits.npy"), expected, strict=True)


def test_outputs_of_known_and_unknown_shape(cli, tmp_path):
    model = save(tmp_path, "(float[n] x) => (float[n] y, int64[1, m] z) { y = Relu(x) z = NonZero(y) }")
    np.save(tmp_path / "x.npy", np.array([-1, 2, 0, 3], np.float32))
    cli("run", model, "-i", tmp_path / "x.npy", "-o", tmp_path / "out")
    written = {path.name: np.load(path).tolist() for path in (tmp_path / "out").iterdir()}
    assert written == {"y.npy": [0, 2, 0, 3], "z.npy": [[1, 3]]}


def test_a_refused_run_keeps_the_old_output(cli, tmp_path):
    (tmp_path / "logits.npy").write_text("old")
    small = ["--dim", "batch=1", "--dim", "height=8", "--dim", "width=8"]
    cli("run", UNET, "--random", *small, "-o", tmp_path, "--memory-budget", "16", status=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"logits.npy": "old"}


@pytest.fixture
def endless_run(command, tmp_path):
    """Starts a run that writes into tmp_path/out and never ends."""
    np.save(tmp_path / "trips.npy", np.array(2**62))
    arguments = [command, "run", save(tmp_path, COUNTER), "--random", "-i", f"trips={tmp_path}/trips.npy"]
    started = []

    def start(stderr=None):
        def heed_interrupts():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.signal(signal.SIGHUP, signal.SIG_DFL)

        started.append(
            subprocess.Popen([*arguments, "-o", tmp_path / "out"], stderr=stderr, preexec_fn=heed_interrupts)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_no_file(endless_run, tmp_path, number):
    process = endless_run()
    while process.poll() is None and not list(tmp_path.glob("out/.*.tmp")):
        time.sleep(0.01)
    process.send_signal(number)
    assert process.wait(60) == 130
    assert list((tmp_path / "out").iterdir()) == []


def test_an_interrupt_waits_for_a_model_that_is_being_written(command, tmp_path):
    model = tmp_path / "model.onnx"
    model.write_bytes(encode("(float[1] x) => (y) { y = Add(x, w) }", w=np.zeros(2**23, np.float32)))
    process = subprocess.Popen([command, "shapes", model, "-o", model], stdout=subprocess.DEVNULL)
    while process.poll() is None and not list(tmp_path.glob(".*.tmp")):
        time.sleep(0.001)
    process.terminate()
    process.wait(60)
    assert list(tmp_path.iterdir()) == [model] and model.stat().st_size > 2**25


def test_a_terminal_gets_a_progress_bar(endless_run):
    ours, theirs = os.openpty()
    endless_run(stderr=theirs)
    os.close(theirs)
    with open(ours, "rb") as terminal:
        assert terminal.read(2) == b"\r["
