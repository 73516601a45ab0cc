"""Running out of memory, threads or disk is an error that does no damage. Models survive fork()."""

import os
import resource
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import lamina
from small_models import COUNTER, UNET, encode

IMAGE = np.random.default_rng(0).standard_normal((1, 3, 64, 64), np.float32)

PRELUDE = """
import resource, threading
import numpy as np
import lamina
from small_models import UNET, encode

MIB = 2**20

def attempt(action, room):
    '''Calls `action` with only so much more address space. Returns its result, or Lamina's error.'''
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + room, before[1]))
    try:
        return action()
    except lamina.Error as error:
        assert "memory" in str(error), error
        return error
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)

def squeeze(action, step):
    '''Gives `action` ever more room, so that it fails at ever later allocations, until it works.'''
    for failures in range(1000):
        result = attempt(action, (failures + 1) * step)
        if not isinstance(result, lamina.Error):
            assert failures > 0, "it never ran out of memory"
            return result
    raise result

def chain(length):
    steps = " ".join(f"v{n + 1} = Softmax(v{n})" for n in range(length))
    return encode(f"(float[n] v0) => (v{length}) {{ {steps} }}")
"""
SQUEEZED = {
    "load": """
        open(path, "wb").write(chain(8000))
        model = squeeze(lambda: lamina.load(path, threads=1), MIB)
        assert model.run({"v0": [1, 1]})["v8000"].tolist() == [0.5, 0.5]""",
    "weights": """
        weights = np.ones((1024, 2048), np.float32)
        open(path, "wb").write(encode("(float[1, 1024] x) => (y) { y = MatMul(x, w) }", w=weights))
        model = squeeze(lambda: lamina.load(path, threads=2), 3 * MIB)
        assert (model.run({"x": weights[:1, :1024]})["y"] == 1024).all()""",
    "planning": """
        model = lamina.load(chain(8000), threads=1)
        hoard = []
        try:
            attempt(lambda: [hoard.append(bytes(60000)) for _ in range(10**5)], 0)
        except MemoryError:
            pass  # The heap has no free room left from loading.
        x = np.ones(2, np.float32)
        assert squeeze(lambda: model.run({"v0": x}), MIB // 2)["v8000"].tolist() == [0.5, 0.5]""",
    "running": """
        model = lamina.load(UNET, threads=2, deterministic=True)
        feeds = {"image": np.random.default_rng(0).standard_normal((1, 3, 1024, 512), np.float32)}
        result = squeeze(lambda: model.run(feeds), MIB)
        assert np.array_equal(result["logits"], model.run(feeds)["logits"])""",
    "sizes from data": """
        model = lamina.load(encode("(float[n] x) => (y) { i = NonZero(x) y = Neg(i) }"), threads=2)
        x = np.ones(2 * MIB, np.float32)
        assert np.array_equal(squeeze(lambda: model.run({"x": x}), 2 * MIB)["y"][0], -np.arange(x.size))""",
    "threads": """
        import os
        before = len(os.listdir("/proc/self/task"))
        model = attempt(lambda: lamina.load(UNET, threads=1000, deterministic=True), 100 * MIB)
        if isinstance(model, lamina.Error):
            raise model
        assert len(os.listdir("/proc/self/task")) - before < 999
        feeds = {"image": np.ones((1, 3, 64, 64), np.float32)}
        expected = lamina.load(UNET, threads=1, deterministic=True).run(feeds)
        assert np.array_equal(model.run(feeds)["logits"], expected["logits"])""",
}


def run_python(code):
    folders = [Path(lamina.__file__).parents[1], Path(__file__).parent]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment, timeout=300
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("phase", SQUEEZED)
def test_a_failed_allocation_is_an_error_and_the_next_try_works(phase, tmp_path):
    run_python(f"{PRELUDE}\npath = {str(tmp_path / 'model.onnx')!r}{textwrap.dedent(SQUEEZED[phase])}")


SIZES = ["--random", "--dim=batch=1", "--dim=height=64", "--dim=width=64"]


@pytest.mark.parametrize("kind", ["mapped output", "output sized by data", "trace", "model", "page"])
def test_a_full_disk_leaves_the_old_file_whole(command, tmp_path, kind):
    model = tmp_path / "model.onnx"
    model.write_bytes(encode("(float[9999] x) => (logits) { logits = NonZero(x) }"))
    target = tmp_path / "logits.npy"
    target.write_bytes(b"as before")
    arguments = {
        "mapped output": ["run", UNET, *SIZES, "-o", tmp_path],
        "output sized by data": ["run", model, "--random", "-o", tmp_path],
        "trace": ["run", UNET, *SIZES, "--profile", target],
        "model": ["shapes", UNET, "-o", target],
        "page": ["plan", UNET, *SIZES[1:], "--html", target],
    }[kind]
    done = subprocess.run(
        [command, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (256, 256)),
    )
    assert done.returncode == 1
    assert "logits.npy" in done.stderr and "File too large" in done.stderr
    assert target.read_bytes() == b"as before"
    assert sorted(tmp_path.iterdir()) == [target, model]


def test_a_full_device_is_an_error():
    with pytest.raises(lamina.Error, match="No space left"):
        lamina.infer_shapes(UNET, output_path="/dev/full")


def in_a_child(check):
    """Whether `check` holds after fork()."""
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_use_models_that_other_threads_were_running():
    unet = lamina.load(UNET, threads=2, deterministic=True)
    counter = lamina.load(encode(COUNTER), threads=2)
    expected = unet.run({"image": IMAGE})["logits"]

    def unet_works():
        return np.array_equal(unet.run({"image": IMAGE})["logits"], expected)

    def counter_works():
        return counter.run({"trips": 300, "x": [0] * 4})["y"][0] == 300

    def repeat(action):
        while not done.is_set():
            action()

    done = threading.Event()
    callers = [threading.Thread(target=repeat, args=[each]) for each in (unet_works, counter_works)]
    for caller in callers:
        caller.start()
    try:
        for _ in range(20):
            assert in_a_child(lambda: unet_works() and counter_works())
    finally:
        done.set()
        for caller in callers:
            caller.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_gets_workers_of_its_own():
    model = lamina.load(UNET, threads=3)

    def has_workers():
        model.run({"image": IMAGE})
        return len(os.listdir("/proc/self/task")) == 3

    assert in_a_child(lambda: has_workers() and in_a_child(has_workers))


def test_idle_workers_sleep():
    before = set(os.listdir("/proc/self/task"))
    model = lamina.load(UNET, threads=7)
    workers = set(os.listdir("/proc/self/task")) - before
    model.run({"image": IMAGE})

    def activity():
        """Each worker's state, and how often it has left the CPU."""
        lines = "".join(Path(f"/proc/self/task/{each}/status").read_text() for each in workers).splitlines()
        return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

    assert len(workers) == 6
    for _ in range(100):
        earlier = activity()
        time.sleep(0.2)
        if activity() == earlier and sum("sleeping" in line for line in earlier) == 6:
            return
    pytest.fail("idle workers keep running")


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(tmp_path, exists):
    target, link = tmp_path / "target.onnx", tmp_path / "link.onnx"
    if exists:
        target.write_bytes(b"old")
    link.symlink_to(target.name)
    lamina.infer_shapes(UNET, output_path=link)
    assert link.is_symlink()
    assert lamina.load(target).inputs == lamina.load(UNET).inputs
