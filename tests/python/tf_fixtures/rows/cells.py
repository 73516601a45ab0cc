import tensorflow as tf

from input_specs import const, f32, feed
from tf_fixtures.row import Row

raw = tf.raw_ops


def lstm(units):
    return {
        "cs_prev": f32("n", units, lo=-5, hi=5),
        "h_prev": f32("n", units),
        "w": const(f32(2 + units, 4 * units)),
        **dict.fromkeys(["wci", "wcf", "wco"], const(f32(units))),
        "b": const(f32(4 * units)),
    }


def whole(op):
    return lambda x, **rest: op(seq_len_max=tf.shape(x, tf.int64)[0], x=x, **rest)


def states(**inputs):
    """TensorFlow leaves the gates of the steps that it skips uninitialised."""
    results = raw.BlockLSTM(**inputs)
    return results.cs, results.h


SEQUENCE = f32("t", "n", 2)
SIZES = [{"t": 3, "n": 2}]

ROWS = [
    Row("lstm_cell", raw.LSTMBlockCell, x=f32("n", 2), **lstm(3)),
    Row(
        "lstm_cell_options",
        raw.LSTMBlockCell,
        x=f32("n", 2),
        forget_bias=0.5,
        cell_clip=-1.0,
        use_peephole=True,
        **lstm(3),
    ),
    Row("lstm", whole(raw.BlockLSTM), x=SEQUENCE, use_peephole=True, sizes=SIZES, **lstm(3)),
    Row("lstm_v2", whole(raw.BlockLSTMV2), x=SEQUENCE, sizes=SIZES, **lstm(18)),
    Row("lstm_cut_short", states, seq_len_max=feed(2), x=f32(4, "n", 2), unknown_dims=True, **lstm(3)),
    Row(
        "gru_cell",
        raw.GRUBlockCell,
        x=f32("n", 2),
        h_prev=f32("n", 3),
        w_ru=const(f32(5, 6)),
        w_c=const(f32(5, 3)),
        b_ru=const(f32(6)),
        b_c=const(f32(3)),
    ),
]
