import tensorflow as tf

from input_specs import const, f32
from tf_fixtures.row import Row

ROWS = [
    Row("add", tf.add, f32("n", 1), f32("m")),
    Row("v1", lambda x, w: tf.cond(x[0] > 0, lambda: x, lambda: x + w), f32("n"), const(f32(1)), v1=True),
    Row("log", tf.raw_ops.Log, x=f32("n", lo=0.1, hi=9), sizes=[{"n": 70}]),
    Row("loop", lambda x: tf.while_loop(lambda x: x < 9, lambda x: [x + 1], [x]), f32()),
]
