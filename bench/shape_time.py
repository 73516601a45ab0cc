"""Measures how the CPU time of shape inference and of loading grows with the number of nodes.

python bench/shape_time.py build/dev/lamina [--nodes 1000 10000 100000] [--load] [MODEL...]

With MODEL, times `lamina shapes` on those files instead. `--load` needs the lamina package.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import TensorProto, helper

Step = Callable[[str, str], list[onnx.NodeProto]]
node = helper.make_node


def elementwise(x: str, y: str) -> list[onnx.NodeProto]:
    return [node("Relu", [x], [f"{y}r"]), node("Add", [f"{y}r", x], [y])]


def strided_convs(x: str, y: str) -> list[onnx.NodeProto]:
    return [
        node("Conv", [x, "weight"], [f"{y}c"], strides=[2, 2], pads=[1, 1, 1, 1]),
        node("ConvTranspose", [f"{y}c", "weight"], [y], strides=[2, 2]),
    ]


def shape_arithmetic(x: str, y: str) -> list[onnx.NodeProto]:
    return [
        node("Shape", [x], [f"{y}s"]),
        node("Add", [f"{y}s", "last"], [f"{y}a"]),
        node("Sub", [f"{y}a", f"{y}s"], [f"{y}d"]),
        node("Concat", [f"{y}d", f"{y}d"], [f"{y}p"], axis=0),
        node("Pad", [x, f"{y}p"], [y]),
    ]


def many_rules(x: str, y: str) -> list[onnx.NodeProto]:
    """Each step needs the width to be one more than the last did."""
    return [node("MaxPool", [x], [y], kernel_shape=[1, 2])]


def unknown_operators(x: str, y: str) -> list[onnx.NodeProto]:
    return [node("Mystery", [x], [f"{y}m"], domain="custom"), node("Conv", [f"{y}m", "weight"], [y])]


def deep_formulas(x: str, y: str) -> list[onnx.NodeProto]:
    """Each step nests the last one's formula in a new one."""
    return [
        node("Concat", [x, x, x], [f"{y}c"], axis=3),
        node("MaxPool", [f"{y}c"], [y], kernel_shape=[1, 1], strides=[1, 2]),
    ]


STEPS: list[Step] = [
    elementwise,
    strided_convs,
    shape_arithmetic,
    many_rules,
    unknown_operators,
    deep_formulas,
]


def write_chain(step: Step, count: int, path: Path) -> None:
    nodes: list[onnx.NodeProto] = []
    last = "x"
    while len(nodes) < count:
        nodes += step(last, last := f"t{len(nodes)}")
    graph = helper.make_graph(
        nodes,
        step.__name__,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 1, "height", "width"])],
        [helper.make_tensor_value_info(last, TensorProto.FLOAT, None)],
        [
            helper.make_tensor("weight", TensorProto.FLOAT, [1, 1, 3, 3], [0.1] * 9),
            helper.make_tensor("last", TensorProto.INT64, [4], [0, 0, 0, 1]),
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("custom", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), path)


def command_ms(*command: str | Path, repeats: int) -> float:
    """The least CPU time that the whole process takes."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    for _ in range(repeats):
        before = spent()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(spent() - before)
    return 1000 * min(times)


def load_text(path: Path) -> str:
    import lamina

    before = time.process_time()
    try:
        lamina.load(path, threads=1)
    except lamina.UnsupportedError:
        return "refused"
    return f"{1000 * (time.process_time() - before):.1f}"


def report(label: str, command: Path, path: Path, load: bool, repeats: int) -> None:
    text = command_ms(command, "shapes", path, repeats=repeats)
    json = command_ms(command, "shapes", path, "--json", repeats=repeats)
    print(f"{label:28}{text:10.1f}{json:10.1f}{load_text(path) if load else '':>10}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--load", action="store_true")
    options = parser.parse_args()

    print(f"{'CPU time in ms':28}{'shapes':>10}{'--json':>10}{'load' if options.load else '':>10}")
    for path in options.models:
        report(path.stem, options.command, path, options.load, repeats=5)
    with tempfile.TemporaryDirectory() as folder:
        for step in [] if options.models else STEPS:
            for count in options.nodes:
                path = Path(folder, "chain.onnx")
                write_chain(step, count, path)
                report(f"{step.__name__} {count}", options.command, path, options.load, repeats=1)


if __name__ == "__main__":
    main()
