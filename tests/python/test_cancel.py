"""A call can be cancelled or given a time limit, and the model stays usable."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lamina
from small_models import COUNTER, encode

FOREVER = 2**62
ENDLESS = """(float[4] x) => (float[4] y) {
    yes = Constant<value = bool {1}>()
    y = Loop("", yes, x) <body = body (int64 i, bool go, float[4] v) => (bool go, float[4] v) {}>
}"""
PRODUCT = "(float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"
X = np.zeros(4, np.float32)


def count(model, trips, **options):
    return model.run({"trips": trips, "x": X}, **options)["y"].tolist()


def test_a_time_limit_stops_a_loop():
    model = lamina.load(encode(COUNTER))
    with pytest.raises(lamina.CancelledError, match=r"^the call passed its time limit of 0\.02 s$"):
        count(model, FOREVER, timeout=0.02)
    assert count(model, 3, timeout=600) == [3] * 4


def test_a_time_limit_stops_an_endless_loop_that_computes_nothing():
    with pytest.raises(lamina.CancelledError):
        lamina.load(encode(ENDLESS)).run({"x": X}, timeout=0.02)


def test_a_time_limit_stops_a_kernel_part_way():
    model = lamina.load(encode(PRODUCT), threads=1)
    out = np.full((3000, 3000), np.nan, np.float32)
    with pytest.raises(lamina.CancelledError):
        model.run({"x": np.ones_like(out)}, out={"y": out}, timeout=0)
    assert np.isnan(out).mean() > 0.5
    assert model.run({"x": [[3]]})["y"] == 9


def test_an_event_stops_only_its_own_call():
    model = lamina.load(encode(COUNTER))
    events = [threading.Event(), threading.Event()]
    with ThreadPoolExecutor(2) as callers:
        calls = [callers.submit(count, model, FOREVER, cancel=event, timeout=60) for event in events]
        for call, event in zip(calls, events, strict=True):
            with pytest.raises(TimeoutError):
                call.result(0.1)
            event.set()
            with pytest.raises(lamina.CancelledError, match="was cancelled"):
                call.result()
    assert count(model, 2, cancel=threading.Event()) == [2] * 4


def test_a_cancelled_call_does_not_begin():
    event = threading.Event()
    event.set()
    with pytest.raises(lamina.CancelledError):
        count(lamina.load(encode(COUNTER)), 1, cancel=event)


@pytest.mark.parametrize(
    "options", [{"timeout": -1}, {"timeout": np.nan}, {"timeout": "1"}, {"cancel": True}]
)
def test_bad_limits(options):
    with pytest.raises(lamina.InputError, match=r"seconds|Event"):
        count(lamina.load(encode(COUNTER)), 1, **options)


def test_the_command_has_a_time_limit(cli, tmp_path):
    (tmp_path / "endless.onnx").write_bytes(encode(ENDLESS))
    done = cli("run", tmp_path / "endless.onnx", "--random", "--time-limit", 0.02, "-o", tmp_path, status=1)
    assert "time limit of 0.02 s" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["endless.onnx"]


@pytest.mark.parametrize("size", ["size", "found"])
def test_a_time_limit_stops_planning(size):
    """A plan of 65,536 tiles is walked once before it runs. One that was finished would be kept."""
    graph = f"""(float[1] x, int64[1] size) => (y) {{
        found = Abs(size) wide = Expand(x, {size}) sums = Cos(wide) y = ReduceSum(sums)
    }}"""
    model = lamina.load(encode(graph), memory_budget=1024)
    model.run({"x": [0], "size": [8]})
    entries = model.cache_info()["entries"]
    with pytest.raises(lamina.CancelledError):
        model.run({"x": [0], "size": [2**24]}, timeout=0)
    assert model.cache_info()["entries"] == entries
