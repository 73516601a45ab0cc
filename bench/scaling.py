"""Measures how CPU time and peak memory grow at ten times the batch, the image area and the node count.

python bench/scaling.py [MODEL...] [--side 224] [--nodes 1000]

A MODEL takes one float32 image, with free dims `height`, `width` and perhaps `batch`; by default it is the
demo's U-Net. Each size is measured in a new process, on one thread and with an ample budget.
The exit status is 1 if a figure grows more than twice as fast as the work: caches and the clock account for
less, and a quadratic step for more.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import lamina

Figures = dict[str, float]
Dims = dict[str, int]
UNET = Path(__file__).parents[1] / "examples" / "tiny_unet.onnx"
TOLERANCE = 2
# Smaller figures are noise, and count as this much.
FLOORS = {"load ms": 2, "plan ms": 2, "run ms": 2, "peak MiB": 2}

# Each step takes x{0} to x{1}. Tensors named k{0} stay alive until the end.
STEPS = {
    "residual blocks": "a{0} = Conv<pads = [1, 1, 1, 1]>(x{0}, w) b{0} = Relu(a{0}) c{0} = Add(b{0}, x{0}) "
    "x{1} = Tanh(c{0})",
    "shape arithmetic": "a{0} = Shape(x{0}) b{0} = Flatten(x{0}) c{0} = Softmax(b{0}) "
    "x{1} = Reshape(c{0}, a{0})",
    "sizes from data": "a{0} = NonZero(x{0}) b{0} = Cast<to = 1>(a{0}) c{0} = ReduceMean(b{0}) "
    "d{0} = Mul(c{0}, c{0}) x{1} = Min(x{0}, d{0})",
    "unrolled recurrence": "a{0} = Conv<pads = [1, 1, 1, 1]>(x{0}, w) x{1} = Tanh(a{0}) k{0} = Softmax(x{1})",
}


def write_chain(step: str, nodes: int, path: Path) -> None:
    import onnx  # Not in the measured process, whose memory it would swamp.

    count = nodes // step.count(")")
    body = "\n".join(step.format(index, index + 1) for index in range(count))
    kept = [f"k{index}" for index in range(count) if "k{0}" in step]
    body += f"\ny = Sum({', '.join([f'x{count}', *kept])})"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> chain (float[1, 8, height, width] x0) => (y) {{ {body} }}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((8, 8, 3, 3), 0.01, "f"), "w"))
    onnx.save(model, path)


def status_mib(name: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) / 1024


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return action(), 1000 * (time.process_time() - start)


def measure_here(path: str, dims: Dims) -> Figures:
    """The peak counts all that the model adds: weights, plans, working memory, the input and the outputs."""
    before = status_mib("VmRSS")
    model, load = timed(lambda: lamina.load(path, threads=1, memory_budget="1GiB"))
    image = model.inputs[0]
    shape = [dims[dim] if isinstance(dim, str) else dim for dim in image.shape or []]
    feeds = {image.name: np.ones(shape, np.float32)}
    first = timed(lambda: model.run(feeds))[1]
    run = min(timed(lambda: model.run(feeds))[1] for _ in range(2))
    peak = status_mib("VmHWM") - before
    document, plan = timed(lambda: model.plan(dims))
    # A report stops at the first size that depends on data. Later stages are planned by the first call.
    plan = plan if document["complete"] else max(first - run, 0)
    return {"load ms": load, "plan ms": plan, "run ms": run, "peak MiB": peak, "flops": document["flops"]}


def measure(path: Path, dims: Dims) -> Figures:
    command = [sys.executable, __file__, str(path), "--measure", json.dumps(dims)]
    figures: Figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return figures


def growths(usual: Figures, large: Figures) -> Figures:
    return {name: max(large[name], floor) / max(usual[name], floor) for name, floor in FLOORS.items()}


def comparisons(models: list[Path], side: int, nodes: int) -> Iterator[tuple[str, float, Figures, Figures]]:
    """Yields a title, the growth of the work, and the figures at both sizes."""
    for path in models:
        has_batch = "batch" in (lamina.load(path).inputs[0].shape or [])
        dims = {"height": side, "width": side} | ({"batch": 1} if has_batch else {})
        usual = measure(path, dims)
        changes = {"area": {"height": 2 * side, "width": 5 * side}}
        for name, change in (({"batch": {"batch": 10}} if has_batch else {}) | changes).items():
            large = measure(path, dims | change)
            yield f"{path.stem}, {name}", large["flops"] / usual["flops"], usual, large
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "chain.onnx"
        for name, step in STEPS.items():
            figures = []
            for count in (nodes, 10 * nodes):
                write_chain(step, count, path)
                figures.append(measure(path, {"height": 16, "width": 16}))
            yield f"{name}, nodes", 10, figures[0], figures[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", default=[UNET])
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure_here(arguments.models[0], arguments.measure)))
        return 0
    print("| Ten times the | Work | " + " | ".join(FLOORS) + " |\n" + "|---" * (len(FLOORS) + 2) + "|")
    status = 0
    for title, work, usual, large in comparisons(arguments.models, arguments.side, arguments.nodes):
        cells = []
        for name, growth in growths(usual, large).items():
            is_too_fast = growth > TOLERANCE * work
            cells.append(f"{usual[name]:.1f} to {large[name]:.1f}" + " (TOO FAST)" * is_too_fast)
            status |= is_too_fast
        print(f"| {title} | {work:.1f}x | " + " | ".join(cells) + " |", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
