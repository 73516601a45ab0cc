"""Makes small models in each of TensorFlow's kinds of file, for test_tensorflow_files.py.

    python tests/python/tf_fixtures/make_files.py

Run it with a Python that has tensorflow-cpu. It writes files.tar.xz: the models, and results.npz with
TensorFlow's inputs and results under the keys "CASE in NAME" and "CASE out NAME".
"""

import contextlib
import os
import tarfile
import tempfile
from pathlib import Path

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
rng = np.random.default_rng(0)
recorded = {}


def floats(*shape):
    return (rng.integers(-32, 32, shape) / 16).astype(np.float32)


def record(case, feeds, results):
    recorded.update({f"{case} in {name}": value for name, value in feeds.items()})
    recorded.update({f"{case} out {name}": np.asarray(value) for name, value in results.items()})


def tensorflow_1():
    """Reference variables in two shards, one of them partitioned, and two keys that are swapped."""
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        x = v1.placeholder(tf.float32, [None, 3], "features")
        with tf.device("/cpu:0"):
            scale = v1.Variable(floats(3), name="scale", use_resource=False)
        with tf.device("/cpu:1"):
            shift = v1.Variable(floats(3), name="shift", use_resource=True)
            table = v1.get_variable(
                "table",
                [3, 140],
                initializer=lambda shape, **_: floats(*shape),
                partitioner=v1.fixed_size_partitioner(2, axis=1),
                use_resource=False,
            )
        hidden = tf.add(x * scale, shift, "hidden")
        y = tf.matmul(hidden, tf.convert_to_tensor(table), name="product")
        saver = v1.train.Saver({"shift": scale, "scale": shift, "table": table}, sharded=True)
        session.run(v1.global_variables_initializer())

        builder = v1.saved_model.Builder("v1")
        predict = v1.saved_model.predict_signature_def
        builder.add_meta_graph_and_variables(
            session, ["train"], {"predict": predict({"x": x}, {"y": hidden})}, saver=saver
        )
        builder.add_meta_graph(["serve"], {"predict": predict({"x": x}, {"y": y, "h": hidden})}, saver=saver)
        builder.save()
        feed = floats(2, 3)
        record("v1", {"x": feed}, session.run({"h": hidden, "y": y}, {x: feed}))


def training_graph():
    """A checkpoint with its MetaGraphDef, whose graph also saves, summarises, checks and trains."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        labels = v1.placeholder(tf.float32, [None, 2], "labels")
        logits = tf.matmul(x, v1.Variable(floats(3, 2), name="w", use_resource=False), name="logits")
        y = tf.sigmoid(logits, "y")
        loss = tf.reduce_sum(tf.square(logits - labels))
        v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss, v1.train.create_global_step())
        v1.summary.scalar("loss", loss)
        v1.summary.merge_all()
        tf.debugging.Assert(loss < 1e6, [loss])
        v1.report_uninitialized_variables().mark_used()
        tf.constant(1.0, name="lone")
        session.run(v1.global_variables_initializer())
        v1.train.Saver(save_relative_paths=True).save(session, "checkpoint/model.ckpt")
        tf.io.write_graph(graph, ".", "training.pb", as_text=False)
        feed = floats(4, 3)
        record("checkpoint", {"x": feed}, session.run({"y": y}, {x: feed}))


def frozen_graph():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        gain = v1.placeholder_with_default(np.float32(2), [], "gain")
        copies = v1.placeholder_with_default(2, [], "copies")
        hidden = tf.nn.relu(tf.matmul(x, floats(4, 6), name="dense") * gain, "hidden")
        left, right = tf.split(hidden, 2, axis=1, name="halves")
        y = tf.subtract(left, right, "y")
        tiled = tf.tile(y, [1, copies], "tiled")
        tf.io.write_graph(graph, ".", "frozen.pb", as_text=False)
        tf.io.write_graph(graph, ".", "frozen.pbtxt")
        feed = floats(5, 4)
        wanted = {"tiled": tiled, "y": y, "hidden": hidden, "halves:1": right}
        record("frozen", {"x": feed}, session.run(wanted, {x: feed}))


def loop_graph():
    """TensorFlow 1's control flow: a variable that grows, one that does not, a TensorArray and a branch."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], "x")

        def step(index, grown, total, rows):
            row = tf.gather(x, index, name="row")
            total = tf.cond(index > 0, lambda: tf.add(total, row, "sum"), lambda: row)
            return index + 1, tf.concat([grown, row], 0, "longer"), total, rows.write(index, total)

        count = tf.shape(x)[0]
        entry = (0, tf.zeros([2]), tf.zeros([3]), tf.TensorArray(tf.float32, count))
        shapes = tuple(map(tf.TensorShape, ([], [None], [3], None)))
        _, grown, _, rows = v1.while_loop(lambda index, *_: index < count, step, entry, shapes)
        wanted = {"grown": tf.identity(grown, "grown"), "sums": tf.identity(rows.stack(), "sums")}
        tf.io.write_graph(graph, ".", "loop.pb", as_text=False)
        feed = floats(4, 3)
        record("loop", {"x": feed}, session.run(wanted, {x: feed}))
    v1.enable_control_flow_v2()


class Layer(tf.Module):
    def __init__(self):
        # The graph tells variables of one name apart, and the checkpoint does so in another way.
        self.second = tf.Variable(floats(3, 40), name="w")
        self.first = tf.Variable(floats(40), name="w")
        self.calls = tf.Variable(0.0, name="calls")

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def project(self, x):
        return {"y": tf.matmul(x, self.second, name="product") + self.first}

    @tf.function(input_signature=[tf.TensorSpec([None], name="a"), tf.TensorSpec([None], name="b")])
    def compare(self, a, b):
        return {"sum": a + b, "difference": a - b}

    @tf.function(input_signature=[tf.TensorSpec([], name="x")])
    def count(self, x):
        return {"calls": self.calls.assign_add(x)}


def tensorflow_2():
    layer = Layer()
    tf.saved_model.save(
        layer, "v2", {"serving_default": layer.project, "compare": layer.compare, "count": layer.count}
    )
    # Shards this small cut the matrix into pieces.
    policy = tf.train.experimental.MaxShardSizePolicy(200)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(layer, "v2_pieces", {"project": layer.project, "compare": layer.compare}, options)
    feeds = {"x": floats(2, 3)}
    record("v2", feeds, layer.project(**feeds))
    feeds = {"a": floats(4), "b": floats(4)}
    record("compare", feeds, dict(sorted(layer.compare(**feeds).items())))
    tf.saved_model.save(tf.Module(), "unsigned")


def keras_export():
    keras.utils.set_random_seed(0)
    x = keras.Input([3], name="features")
    model = keras.Model(x, keras.layers.Dense(2)(keras.layers.Dense(4, "relu", bias_initializer="normal")(x)))
    model.export("keras", verbose=False)
    model.save("model.keras")
    feed = floats(5, 3)
    record("keras", {"features": feed}, {"output_0": model(feed)})


def without_owner(member):
    member.uname = member.gname = ""
    member.uid = member.gid = member.mtime = 0
    return member


def main():
    archive = Path(__file__).resolve().with_name("files.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for make in (tensorflow_1, training_graph, frozen_graph, loop_graph, tensorflow_2, keras_export):
            make()
        np.savez("results.npz", **recorded)
        with tarfile.open(archive, "w:xz") as packed:
            for name in sorted(os.listdir()):
                packed.add(name, filter=without_owner)


if __name__ == "__main__":
    main()
