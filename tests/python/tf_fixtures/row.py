"""One case for TensorFlow to record. A file in rows/ lists those of a family:

    import tensorflow as tf

    from input_specs import const, f32, feed, i32
    from tf_fixtures.row import Row

    ROWS = [
        Row("add", tf.add, f32("n", 1), f32("m")),
        Row("log", tf.raw_ops.Log, x=f32("n", lo=0.1, hi=9), sizes=[{"n": 70}]),
        Row("sum", tf.raw_ops.Sum, input=f32("n", 3), axis=feed(1), keep_dims=True, unknown_dims=True),
        Row("dense", lambda x, w: tf.nn.relu(x @ w), f32("n", 4), const(f32(4, 2))),
    ]

The function gets the arguments that follow it, by position or by name, and returns a tensor or several.
Each of f32(...), feed(...) and their kin (see operator_table.py) becomes a placeholder, and const(f32(...)) a
made-up array. Anything else is passed as it is.
"""

from input_specs import Input, Weight


class Row:
    """The options of a row are these.

    sizes:        One dict of dim sizes for each run, such as [{"h": 33, "w": 70}]. Dims left out are small.
    rtol, atol:   The defaults suit each dtype. Integers are compared exactly, unless atol is given.
    refuses:      Edge sizes that Lamina may refuse though TensorFlow runs, and why: {"h=0": "no window"}.
    skip:         Edge sizes at which TensorFlow is wrong or crashes, and why. Lamina still runs them.
    unknown_dims: The output's shape depends on the values of inputs, so it need not be known at load.
    v1:           Builds a TensorFlow 1 graph, with Switch and Merge. Otherwise a tf.function is traced.
    reference:    Another function to take the results from, where TensorFlow has no CPU kernel.
    error:        TensorFlow refuses to run the row, and so must Lamina, with a message that has this pattern.
    """

    def __init__(
        self,
        name,
        function,
        /,
        *positional,
        sizes=({},),
        rtol=None,
        atol=None,
        refuses=None,
        skip=None,
        unknown_dims=False,
        v1=False,
        reference=None,
        error=None,
        **named,
    ):
        self.name, self.function, self.reference, self.v1 = name, function, reference, v1
        self.sizes = [sizes] if isinstance(sizes, dict) else sizes
        self.skip = skip or {}
        self.options = dict(
            rtol=rtol, atol=atol, refuses=refuses or {}, unknown_dims=unknown_dims, error=error
        )
        self.positional = {f"in{index}": value for index, value in enumerate(positional)}
        self.named = named
        self.inputs = {
            key: value for key, value in (self.positional | named).items() if isinstance(value, Input)
        }

    def call(self, function, placeholders, make_weight):
        def argument(key, value):
            return make_weight(value.like) if isinstance(value, Weight) else placeholders.get(key, value)

        return function(
            *(argument(*item) for item in self.positional.items()),
            **{key: argument(key, value) for key, value in self.named.items()},
        )
