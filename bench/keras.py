"""Compares Lamina with TensorFlow on Keras models: results, inferred dims and speed. Prints a Markdown table.

Models that FOLDER lacks are exported into it. Run it on an idle machine.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.compare import print_table
from bench.engines import TOLERANCE, Runner, error, in_new_process, open_engine
from bench.suite import Arrays

ROUNDS = 2
SECONDS_A_ROUND = 1.0
IMAGES: list[tuple[int, ...]] = [(1, 224, 224, 3), (3, 65, 97, 3), (1, 32, 32, 3)]
# The first shape is timed.
SHAPES: dict[str, list[tuple[int, ...]]] = {
    "mobilenet_v2": IMAGES,
    "resnet50": IMAGES,
    "efficientnet_b0": IMAGES,
    "lstm": [(1, 100, 64), (5, 17, 64), (2, 1, 64)],
    "transformer": [(1, 256, 256), (3, 37, 256), (1, 1, 256)],
}
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
LOOPS = ("While", "StatelessWhile")


def sample(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def export(path: Path) -> None:
    from bench import keras_models

    shape = SHAPES[path.name][0]
    keras_models.export(path.name, path, sample((4, 96, 96, 3) if len(shape) == 4 else shape))


def open_tensorflow(path: Path, threads: int) -> Runner:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    model = tf.saved_model.load(str(path))
    return lambda feeds: {
        name: value.numpy() for name, value in model.signatures["serving_default"](**feeds).items()
    }


def measure(engine: str, path: Path, input_name: str, threads: int) -> tuple[list[Arrays], float]:
    """The results at each size, and the median seconds of a call at the first."""
    run = open_tensorflow(path, threads) if engine == "tensorflow" else open_engine(engine, path, threads)
    feeds = [{input_name: sample(shape)} for shape in SHAPES[path.name]]
    results = [run(each) for each in feeds]
    times: list[float] = []
    while sum(times) < SECONDS_A_ROUND or len(times) < 5:
        start = time.perf_counter()
        run(feeds[0])
        times.append(time.perf_counter() - start)
    return results, statistics.median(times)


def node_of(tensor: str) -> str:
    return tensor.lstrip("^").split(":")[0]


def recorded_shapes(
    nodes: Any, results: Any, library: dict[str, Any], prefix: str
) -> Iterator[tuple[str, Any]]:
    """What TensorFlow inferred as it traced the model, for the nodes that the results come from."""
    by_name = {node.name: node for node in nodes}
    pending = [node_of(result) for result in results]
    while pending:
        node = by_name.pop(pending.pop(), None)
        if node is None:
            continue
        pending += [node_of(source) for source in node.input]
        for index, shape in enumerate(node.attr["_output_shapes"].list.shape):
            yield f"{prefix}{node.name}:{index}", shape
        inner = (
            {"f": ""} if node.op in CALLS else {"body": "body/", "cond": "cond/"} if node.op in LOOPS else {}
        )
        for attribute, part in inner.items():
            function = library[node.attr[attribute].func.name]
            yield from recorded_shapes(
                function.node_def, function.ret.values(), library, f"{prefix}{node.name}/{part}"
            )


def compare_dims(path: Path) -> tuple[str, int, list[str]]:
    """The input's name, how many dims TensorFlow knows, and the tensors where Lamina does not agree."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    import lamina

    meta = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs[0]
    signature = meta.signature_def["serving_default"]
    library = {function.signature.name: function for function in meta.graph_def.library.function}
    results = [output.name for output in signature.outputs.values()]
    values = lamina.infer_shapes(path)["values"]
    count = 0
    faults = []
    for name, shape in recorded_shapes(meta.graph_def.node, results, library, ""):
        known = {axis: dim.size for axis, dim in enumerate(shape.dim) if dim.size >= 0}
        count += len(known)
        ours = values.get(name, {}).get("shape") or []
        if known and (len(ours) != len(shape.dim) or any(ours[axis] != size for axis, size in known.items())):
            faults.append(f"{name}: TensorFlow has {[dim.size for dim in shape.dim]}, Lamina {ours}")
    (input_name,) = signature.inputs
    return input_name, count, faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.keras", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(SHAPES)}")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    if unknown := set(args.names) - set(SHAPES):
        parser.error(f"no model is called {', '.join(sorted(unknown))}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

    rows = []
    problems = []
    for name in args.names or SHAPES:
        path = args.folder / name
        if not (path / "saved_model.pb").exists():
            in_new_process(export, path)
        input_name, dims, faults = compare_dims(path)
        times: dict[str, list[float]] = {"lamina": [], "tensorflow": []}
        results = {}
        for engine in [*times] * ROUNDS:
            results[engine], seconds = in_new_process(measure, engine, path, input_name, args.threads)
            times[engine].append(seconds)
        worst = max(map(error, results["lamina"], results["tensorflow"]))
        ours, theirs = (min(each) * 1e3 for each in times.values())
        agreement = f"{len(faults)} tensors differ" if faults else f"all {dims}"
        size = "x".join(map(str, SHAPES[name][0]))
        rows.append(
            [name, size, f"{worst:.0e}", agreement, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}x"]
        )
        problems += faults + [f"{name}: the error is above {TOLERANCE}"] * (worst > TOLERANCE)
    print_table(["Model", "Input", "Error", "TensorFlow's dims", "Lamina ms", "TensorFlow ms", "Speed"], rows)
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
