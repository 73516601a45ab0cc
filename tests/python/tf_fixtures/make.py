"""Records what TensorFlow gives for each row, so that test_tensorflow_rows.py needs no TensorFlow.

    python tests/python/tf_fixtures/make.py [FAMILY...]

Run it with a Python that has tensorflow-cpu. It reads rows/FAMILY.py, which row.py describes, and writes
recorded/FAMILY.xz: each row's GraphDef, with seeded inputs and TensorFlow's results at the row's sizes and
with each named dim at 0 and at 1. If TensorFlow crashes, --verbose shows at which row and size.
"""

import argparse
import os
import runpy
import subprocess
import sys
import zlib
from pathlib import Path

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.meta_graph import strip_graph_default_valued_attrs

from input_specs import runs
from tf_fixtures import storage

v1 = tf.compat.v1


def make_array(spec, rng, sizes):
    array = spec.make(rng, sizes)
    if spec.dtype == np.float32 and (spec.lo, spec.hi, spec.values) == (None, None, None):
        # Odd multiples of 1/128 compress to a quarter, and are never zero.
        array = np.asarray((np.floor(array * 64) + 0.5) / 64, np.float32)
    return array


def build(row, function):
    """Returns the GraphDef, and the names of its outputs."""
    specs = [
        tf.TensorSpec([None if isinstance(dim, str) else dim for dim in spec.dims], spec.dtype, name)
        for name, spec in row.inputs.items()
    ]

    def body(*placeholders):
        rng = np.random.default_rng(zlib.crc32(f"weights of {row.name}".encode()))
        named = dict(zip(row.inputs, placeholders, strict=True))
        return tf.nest.flatten(row.call(function, named, lambda spec: make_array(spec, rng, {})))

    if row.v1:
        v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as graph:
                results = body(*(v1.placeholder(spec.dtype, spec.shape, spec.name) for spec in specs))
                outputs = [tf.identity(result, name="out") for result in results]
        finally:
            v1.enable_control_flow_v2()
    else:
        graph = tf.function(body, autograph=False).get_concrete_function(*specs).graph
        outputs = graph.outputs
    definition = graph.as_graph_def()
    definition.ClearField("debug_info")
    definition.library.function.sort(key=lambda function: function.signature.name)
    return definition, [output.op.name for output in outputs]


def without_defaults(definition):
    holder = v1.MetaGraphDef(graph_def=definition)
    strip_graph_default_valued_attrs(holder)
    return holder.graph_def


def session_for(definition):
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
    return v1.Session(graph=graph, config=config)


def record_run(row, session, fetches, feeds, edge):
    """Returns None where TensorFlow refuses."""
    if edge in row.skip:
        return None
    try:
        results = session.run([f"{name}:0" for name in fetches], {f"{name}:0": feeds[name] for name in feeds})
    except tf.errors.OpError:
        if edge or row.options["error"]:
            return None
        raise
    if row.options["error"]:
        raise ValueError("the row expects an error, but TensorFlow runs it")
    return [np.asarray(result) for result in results]


def record(row, verbose):
    definition, outputs = build(row, row.function)
    reference, fetches = build(row, row.reference) if row.reference else (definition, outputs)
    rng = np.random.default_rng(zlib.crc32(row.name.encode()))
    recorded = []
    with session_for(reference) as session:
        for sizes, edge in runs(row.sizes, row.inputs):
            if edge and row.options["error"]:
                continue
            if verbose:
                print(row.name, sizes, flush=True)
            feeds = {name: make_array(spec, rng, sizes) for name, spec in row.inputs.items()}
            expected = record_run(row, session, fetches, feeds, edge)
            recorded.append({"sizes": sizes, "edge": edge, "feeds": feeds, "expected": expected})
    return row.options | {
        "name": row.name,
        "graphs": [
            graph.SerializeToString(deterministic=True)
            for graph in (definition, without_defaults(definition))
        ],
        "shapes": {name: spec.dims for name, spec in row.inputs.items()},
        "outputs": outputs,
        "runs": recorded,
    }


def make(family, verbose):
    rows = runpy.run_path(str(storage.rows_path(family)))["ROWS"]
    recorded, failures = [], []
    for row in rows:
        try:
            recorded.append(record(row, verbose))
        except Exception as error:
            failures.append(
                f"{row.name}: {type(error).__name__}: {getattr(error, 'message', str(error))[-500:]}"
            )
    if failures:
        sys.exit("\n".join(failures))
    storage.write(family, {"hash": storage.rows_hash(family), "tensorflow": tf.__version__, "rows": recorded})
    print(f"{family}: {len(rows)} rows, {storage.fixture_path(family).stat().st_size // 1024} KiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="all of them by default")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    if len(arguments.families) == 1:
        make(arguments.families[0], arguments.verbose)
        return
    # TensorFlow numbers its functions through a process, so each family gets its own.
    for family in arguments.families or storage.families():
        subprocess.run([sys.executable, __file__, family, *["--verbose"] * arguments.verbose], check=True)


if __name__ == "__main__":
    main()
