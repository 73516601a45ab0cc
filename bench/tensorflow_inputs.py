#!/usr/bin/env python3
"""Copies a folder of recorded GraphDefs, with their constants turned into fed placeholders.

A graph of constants is folded at load, and so says little about kernels, or about operands that only the run
shows. The copies are fed the same values, and keep the recorded results. This needs TensorFlow.

A case is a folder with model.pb; run0.npz, run1.npz... holding "in NAME" and "out NAME" arrays; and perhaps
load.json. The copies go to TARGET/all, where every numeric constant is fed, and to TARGET/floats.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

VARIANTS: dict[str, Callable[[tf.DType], bool]] = {
    "all": lambda dtype: dtype.is_floating or dtype.is_integer or dtype.is_bool,
    "floats": lambda dtype: dtype.is_floating,
}


def feed_constants(
    graph: tf.compat.v1.GraphDef, is_fed: Callable[[tf.DType], bool], free_dims: bool
) -> dict[str, np.ndarray]:
    """Changes the graph, and returns the values of its new placeholders."""
    feeds = {}
    for node in graph.node:
        # A control edge puts a constant in a loop or a branch, where a placeholder cannot be.
        if node.op != "Const" or node.input:
            continue
        dtype = tf.as_dtype(node.attr["dtype"].type)
        if not is_fed(dtype) or dtype == tf.bfloat16:  # An .npz file cannot hold bfloat16.
            continue
        value = feeds[node.name] = tf.make_ndarray(node.attr["value"].tensor)
        node.op = "Placeholder"
        del node.attr["value"]
        shape = tf.TensorShape([None] * value.ndim if free_dims else value.shape)
        node.attr["shape"].shape.CopyFrom(shape.as_proto())
    return feeds


def copy_case(source: Path, target: Path, is_fed: Callable[[tf.DType], bool], free_dims: bool) -> bool:
    """Returns false, and writes nothing, if the graph has no such constant."""
    graph = tf.compat.v1.GraphDef.FromString((source / "model.pb").read_bytes())
    runs = {run.name: dict(np.load(run)) for run in source.glob("run*.npz")}
    feeds = {f"in {name}": value for name, value in feed_constants(graph, is_fed, free_dims).items()}
    if not feeds:
        return False
    shutil.copytree(source, target, dirs_exist_ok=True)
    (target / "model.pb").write_bytes(graph.SerializeToString())
    for name, arrays in runs.items():
        np.savez(target / name, allow_pickle=False, **(feeds | arrays))
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--free-dims", action="store_true", help="declare only each placeholder's rank")
    arguments = parser.parse_args()
    cases = sorted(model.parent for model in arguments.source.glob("*/model.pb"))
    for variant, is_fed in VARIANTS.items():
        folder = arguments.target / variant
        count = sum(copy_case(case, folder / case.name, is_fed, arguments.free_dims) for case in cases)
        print(f"{folder}: {count} of {len(cases)} cases")


if __name__ == "__main__":
    main()
