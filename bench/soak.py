"""Runs models for a long time from several callers, and checks that results stay right and memory flat.

python bench/soak.py [--minutes 20] [--callers 4] [--seed 0]

The calls mix shapes, bad inputs, time limits, cancellations and reloads. References come from NumPy and
ONNX Runtime, before the soak starts. The exit status is 1 if a result is wrong or resident memory grows.
"""

import argparse
import random
import resource
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import lamina

Feeds = dict[str, Any]
ROOT = Path(__file__).parents[1]
UNET = ROOT / "examples" / "tiny_unet.onnx"
SAMPLES = 120
# The heap drifts by about this much; over 100,000 calls it is 40 bytes each.
TOLERATED_GROWTH_MIB = 4.0

SELECTION = """(float[n, 8] x) => (float[k, 8] y) {
    zero = Constant<value = float {0}>()
    axes = Constant<value = int64[1] {1}>()
    sums = ReduceSum<keepdims = 0>(x, axes)
    chosen = Greater(sums, zero)
    rows = Compress<axis = 0>(x, chosen)
    y = Softmax(rows)
}"""
LOOP = """(int64 trips, float[n] x) => (float[n] y) {
    y = Loop(trips, "", x) <body = step (int64 i, bool go, float[n] v) => (bool again, float[n] next) {
        again = Identity(go)
        next = Cos(v)
    }>
}"""
LOOKUP = "(float[n, 16] x, int64[k] rows) => (float[k, 16] y) { y = Gather(x, rows) }"


@dataclass
class Subject:
    """A model, calls with their first outputs, and calls that it must refuse."""

    load: Callable[[], lamina.Model]
    good: list[tuple[Feeds, Any]]
    bad: list[Feeds] = field(default_factory=list)
    endless: Feeds | None = None

    def __post_init__(self) -> None:
        self.model = self.load()
        feeds = self.good[0][0]
        name = self.model.inputs[-1].name
        self.bad += [{}, feeds | {name: feeds[name][None]}, feeds | {name: feeds[name].astype(np.uint16)}]


def onnx_subject(source: bytes, calls: list[Feeds], **options: Any) -> Subject:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, settings)
    good = [(feeds, session.run(None, feeds)[0]) for feeds in calls]
    return Subject(lambda: lamina.load(source, **options), good)


def parse(graph: str) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> graph {graph}')
    return bytes(model.SerializeToString())


def tensorflow_subject(normal: Callable[..., Any]) -> Subject:
    sys.path.append(str(ROOT / "tests" / "python"))
    writer: Any = __import__("graph_defs")
    weights = normal(16, 8)
    source = writer.graph(
        writer.placeholder("x", -1, 16),
        writer.constant("weights", weights),
        writer.node("product", "MatMul", "x", "weights", T=writer.dtype("float32")),
        writer.node("y", "Tanh", "product", T=writer.dtype("float32")),
    )
    inputs = [normal(rows, 16) for rows in range(1, 200, 3)]
    name = lamina.load(source).inputs[0].name
    return Subject(lambda: lamina.load(source), [({name: x}, np.tanh(x @ weights)) for x in inputs])


def make_subjects(seed: int) -> dict[str, Subject]:
    rng = np.random.default_rng(seed)

    def normal(*shape: int) -> Any:
        return rng.standard_normal(shape, np.float32)

    def images(count: int, least: int, most: int) -> list[Feeds]:
        sizes = 4 * rng.integers(least // 4, most // 4 + 1, (count, 2))
        return [{"image": normal(1 + index % 2, 3, *size)} for index, size in enumerate(sizes)]

    loops = [{"trips": np.array(n % 23), "x": normal(n)} for n in range(1, 100)]
    lookups = [{"x": normal(n, 16), "rows": rng.integers(-n, n, 2 * n)} for n in range(1, 60)]
    subjects = {
        # Its cache is too small for its shapes, so plans are made and evicted throughout.
        "plain": onnx_subject(UNET.read_bytes(), images(80, 4, 64), cache_capacity=16),
        "budget": onnx_subject(UNET.read_bytes(), images(8, 96, 160), memory_budget="512KiB"),
        "data": onnx_subject(parse(SELECTION), [{"x": normal(n, 8)} for n in range(8, 300)]),
        "loop": onnx_subject(parse(LOOP), loops),
        "lookup": onnx_subject(parse(LOOKUP), lookups),
        "tensorflow": tensorflow_subject(normal),
    }
    subjects["plain"].bad.append({"image": normal(1, 3, 7, 9)})
    subjects["lookup"].bad.append({"x": normal(3, 16), "rows": np.array([0, 3])})
    subjects["loop"].endless = {"trips": np.array(2**62), "x": normal(5)}
    return subjects


def outcome(model: lamina.Model, feeds: Feeds, expected: Any, **options: Any) -> str:
    try:
        result = next(iter(model.run(feeds, **options).values()))
    except lamina.InputError:
        return "refused"
    except lamina.CancelledError:
        return "stopped"
    if expected is None or result.shape != expected.shape:
        return "wrong"
    tolerance = 1e-4 * np.abs(expected).max(initial=1)
    return "right" if np.all(np.abs(result - expected) <= tolerance) else "wrong"


def act(subject: Subject, rng: random.Random) -> tuple[str, set[str]]:
    """Makes one call. Returns what came of it, and what may."""
    feeds, expected = rng.choice(subject.good)
    draw = rng.random()
    if draw < 0.1:
        return outcome(subject.model, rng.choice(subject.bad), None), {"refused"}
    if draw < 0.15 and subject.endless:
        return outcome(subject.model, subject.endless, None, timeout=0.002), {"stopped"}
    if draw < 0.152 and subject.endless:
        cancel = threading.Event()
        threading.Timer(0.002, cancel.set).start()
        return outcome(subject.model, subject.endless, None, cancel=cancel), {"stopped"}
    if draw < 0.2:
        return outcome(subject.model, feeds, expected, timeout=rng.uniform(0, 1e-3)), {"right", "stopped"}
    if draw < 0.201:
        subject.model = subject.load()
    elif draw < 0.202:
        subject.model.trim()
    return outcome(subject.model, feeds, expected), {"right"}


def keep_calling(subjects: dict[str, Subject], seed: int, end: float) -> Counter[str]:
    rng = random.Random(seed)
    counts: Counter[str] = Counter()
    while time.monotonic() < end:
        name = rng.choice(list(subjects))
        found, allowed = act(subjects[name], rng)
        counts[found if found in allowed else f"FAILED ({name}: {found})"] += 1
    return counts


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def quarter_medians(samples: list[float]) -> list[float]:
    return [statistics.median(part) for part in np.array_split(samples, 4)]


def is_flat(samples: list[float]) -> bool:
    """The first quarter is left out: caches and the heap fill in it."""
    _, second, _, last = quarter_medians(samples)
    return last - second <= TOLERATED_GROWTH_MIB


def soak(seconds: float, callers: int, seed: int) -> tuple[Counter[str], list[float]]:
    """Returns how many calls had each outcome, and samples of resident memory in MiB."""
    subjects = make_subjects(seed)
    end = time.monotonic() + seconds
    samples = []
    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(keep_calling, subjects, seed + index, end) for index in range(callers)]
        while wait(calls, seconds / SAMPLES).not_done:
            samples.append(resident_mib())
    return sum((call.result() for call in calls), Counter()), samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--callers", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    counts, samples = soak(60 * arguments.minutes, arguments.callers, arguments.seed)
    print(f"{counts.total()} calls:", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    medians = ", ".join(f"{median:.1f}" for median in quarter_medians(samples))
    print(f"resident MiB, median of each quarter: {medians}; largest {max(samples):.1f}")
    print(f"CPU time: {time.process_time():.0f} s; memory", "is flat" if is_flat(samples) else "GROWS")
    return 0 if is_flat(samples) and not any(name.startswith("FAILED") for name in counts) else 1


if __name__ == "__main__":
    sys.exit(main())
