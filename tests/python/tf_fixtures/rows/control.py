"""Branches, loops, lists, functions and assertions. Most rows run in both of TensorFlow's styles."""

import tensorflow as tf
from tensorflow.python.framework import function as old_function
from tensorflow.python.ops import list_ops

from input_specs import boolean, const, f32, feed, i32
from tf_fixtures.row import Row


def both(name, function, *inputs, **options):
    return [Row(f"{name}_v{2 - v1}", function, *inputs, v1=v1, **options) for v1 in (True, False)]


def count(x):
    return tf.shape(x)[0]


def repeat(trips, step, *state, **options):
    """`step` gets the trip's number and the state."""
    return tf.while_loop(
        lambda i, *_: i < trips, lambda i, *state: (i + 1, *step(i, *state)), (0, *state), **options
    )[1:]


def stated_item_shape(x, trips):
    """The loop's body does not know the shape of the items."""
    free = (tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape(None))
    blank = tf.TensorArray(tf.float32, 3, element_shape=[2])

    def step(i, y, items):
        return tf.concat([y, y], 0), items.write(i, y[: 2 * tf.size(y) // tf.size(y)])

    return repeat(trips, step, x, blank, shape_invariants=free)[1].stack()


def shared_predicate(p, x):
    first, second = tf.cond(p, lambda: (x + 1, x * 2), lambda: (x, -x))
    return tf.cond(p, lambda: first * second, lambda: first - second)


def nested_branches(p, q, x):
    return tf.cond(
        p, lambda: tf.cond(q, lambda: x + 1, lambda: x[1:]), lambda: repeat(2, lambda i, y: [y * x], x)[0]
    )


def growing(x, trips):
    free = [tf.TensorShape([]), tf.TensorShape([None, 2])]
    return repeat(trips, lambda i, y: [tf.concat([y, x], 0)], x[:1], shape_invariants=tuple(free))


def doubling(x):
    return tf.while_loop(
        lambda y: tf.size(y) < 20, lambda y: [tf.concat([y, y, [1.0]], 0)], [x], [tf.TensorShape([None])]
    )


def swapping(x, y):
    return repeat(
        3, lambda i, a, b: (b, a), x, y, shape_invariants=(tf.TensorShape([]), *[tf.TensorShape([None])] * 2)
    )


def rising_rank(x, trips):
    return repeat(
        trips, lambda i, y: [y[None]], x, shape_invariants=(tf.TensorShape([]), tf.TensorShape(None))
    )


def nested_loops(x, w):
    def outer(i, y):
        return repeat(i, lambda j, z: [tf.cond(j % 2 > 0, lambda: z @ w, lambda: z + x)], y)

    return repeat(4, outer, x)


def recurrent(x, w):
    steps = tf.TensorArray(tf.float32, count(x)).unstack(x)

    def step(i, state, states):
        state = tf.tanh(steps.read(i) + state @ w)
        return state, states.write(i, state)

    start = tf.zeros(tf.shape(x)[1:])
    last, states = repeat(count(x), step, start, tf.TensorArray(tf.float32, count(x), element_shape=[2, 3]))
    return last, states.stack()


def backwards(x):
    (rows,) = repeat(
        count(x),
        lambda i, rows: [rows.write(count(x) - 1 - i, x[i])],
        tf.TensorArray(tf.float32, count(x), element_shape=[2]),
    )
    return rows.stack()


def ragged(x):
    pieces = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, 2])
    (pieces,) = repeat(3, lambda i, pieces: [pieces.write(i, x[i:])], pieces)
    return pieces.concat(), pieces.size()


def read_after_ragged(x):
    (pieces,) = repeat(
        3, lambda i, pieces: [pieces.write(i, x[i:])], tf.TensorArray(tf.float32, 3, infer_shape=False)
    )
    return pieces.read(1)


def sometimes_written(x):
    def step(i, rows):
        return [tf.cond(i % 2 > 0, lambda: rows.write(i, x[i]), lambda: rows)]

    return repeat(count(x), step, tf.TensorArray(tf.float32, count(x), element_shape=[2]))[0].stack()


def reads_its_own_list(x):
    sums = tf.TensorArray(tf.float32, 5, clear_after_read=False).write(0, x)
    return repeat(4, lambda i, sums: [sums.write(i + 1, sums.read(i) * 2 + x)], sums)[0].gather([4, 0])


def scattered(x):
    rows = tf.TensorArray(tf.float32, 4, element_shape=x.shape[1:], clear_after_read=False).scatter([3, 0], x)
    return rows.read(3), rows.write(1, x[0]).stack()


def pushed_and_popped(x):
    stack = list_ops.empty_tensor_list([2], tf.float32)
    (stack,) = repeat(count(x), lambda i, stack: [list_ops.tensor_list_push_back(stack, x[i])], stack)
    stack, top = list_ops.tensor_list_pop_back(stack, tf.float32)
    longer = tf.raw_ops.TensorListResize(input_handle=stack, size=count(x) + 1)
    return top, list_ops.tensor_list_stack(longer, tf.float32, element_shape=[2])


def checked(condition, x):
    with tf.control_dependencies([tf.debugging.Assert(condition, ["the check failed", x])]):
        return tf.identity(x)


def checked_in_loop(x, limit):
    repeat(3, lambda i, y: [checked(y[0] < limit, y) + 1], x)
    return x * 2


def twice(x):
    double = tf.function(lambda y: (y + y, tf.size(y)), input_signature=[tf.TensorSpec(None)])
    return *double(x), *double(tf.reshape(x, [-1]))


def called_directly(x):
    @old_function.Defun(tf.float32, tf.float32, func_name="sum_and_gap")
    def sum_and_gap(a, b):
        return a + b, tf.nn.top_k(a - b, 1)[1]

    return sum_and_gap(x, x * x)


def spectrum(x):
    bins = tf.signal.stft(x, 40, 16, 64)
    return tf.abs(bins), tf.math.imag(bins[:, 1:] * tf.math.conj(bins[:, :-1]))


def filtered(x):
    bins = tf.signal.fft(tf.complex(x, 1.0)) * tf.constant([1j, 2, 0, -1 - 1j, 1, 1], tf.complex64)
    return tf.math.real(tf.signal.ifft(bins)), tf.signal.irfft(tf.signal.rfft(x) * 2)


AGAIN = {"sizes": [{}] * 5}
FREE = {"unknown_dims": True}

ROWS = [
    *both("shared_predicate", shared_predicate, boolean(), f32("n"), **AGAIN),
    *both("by_size", lambda x: tf.cond(count(x) > 2, lambda: x[2:], lambda: tf.tile(x, [3])), f32("n")),
    *both("nested_branches", nested_branches, boolean(), boolean(), f32("n"), **AGAIN, **FREE),
    *both(
        "case",
        lambda i, x: tf.case([(i < 0, lambda: x), (i > 2, lambda: -x)], lambda: x * x, True),
        i32(lo=-2, hi=5),
        f32(2),
        **FREE,
        **AGAIN,
    ),
    Row(
        "switch_case",
        lambda i, x: tf.switch_case(i, [lambda k=k: x + k for k in range(5)]),
        i32(lo=-2, hi=7),
        f32(2),
        sizes=[{}] * 16,
    ),
    *both("growing_by_size", lambda x: growing(x, count(x)), f32("n", 2)),
    *both("growing_by_data", growing, f32("n", 2), i32(lo=0, hi=4), **AGAIN, **FREE),
    *both("doubling", doubling, f32("n"), **FREE),
    *both("swapping", swapping, f32("n"), f32("m"), **FREE),
    *both("rising_rank", rising_rank, f32(2), i32(lo=0, hi=4), **AGAIN, **FREE),
    *both("nested_loops", nested_loops, f32("n", 3), const(f32(3, 3))),
    *both("recurrent", recurrent, f32("t", 2, 3), const(f32(3, 3))),
    *both("backwards", backwards, f32("n", 2)),
    *both("map", lambda x: tf.map_fn(lambda row: row[::-1] * 2, x), f32("n", 3)),
    *both("scan", lambda x: tf.scan(tf.add, x, tf.zeros(3)), f32("n", 3)),
    *both("ragged", ragged, f32("n", 2), **FREE),
    *both("read_after_ragged", read_after_ragged, f32("n"), **FREE),
    *both("sometimes_written", sometimes_written, f32("n", 2)),
    *both("reads_its_own_list", reads_its_own_list, f32("n")),
    *both("stated_item_shape", stated_item_shape, f32(2), feed(2, "int32"), **FREE),
    *both("stated_item_shape_and_no_trip", stated_item_shape, f32(2), feed(0, "int32"), **FREE),
    *both("scattered", scattered, f32(2, 3)),
    *both(
        "split",
        lambda x: tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 3]).read(1),
        f32(4, "n"),
        **FREE,
    ),
    Row("pushed_and_popped", pushed_and_popped, f32("n", 2)),
    *both(
        "read_outside",
        lambda x, i: tf.TensorArray(tf.float32, 2).write(0, x).read(i),
        f32(2),
        feed(2, "int32"),
        error="index 2",
    ),
    *both("assertion_on_sizes", lambda x: checked(count(x) > 1, x), f32("n")),
    *both("assertion_on_data", lambda x: checked(tf.reduce_all(x < 9), x), f32("n"), **FREE),
    *both("failed_assertion", lambda x: checked(tf.reduce_all(x > 9), x), f32(2), error="the check failed"),
    Row("failed_assertion_in_loop", checked_in_loop, feed([1.0]), feed(2.5), error="the check failed"),
    Row("assertion_in_loop", checked_in_loop, f32(2), feed(9.0), **FREE),
    Row("twice", twice, f32("n", "m")),
    Row("called_directly", called_directly, f32("n", 3), v1=True),
    Row("spectrum", spectrum, f32("b", "n"), sizes={"b": 2, "n": 90}, atol=2e-3),
    Row("filtered", filtered, f32("b", 6)),
]
