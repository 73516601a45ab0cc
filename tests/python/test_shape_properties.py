"""Random chains of shape-changing operators, checked against ONNX Runtime at small sizes.

LAMINA_TEST_CASES sets the number of models.
"""

import os
import random

import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import lamina
from small_models import encode

CASES = int(os.environ.get("LAMINA_TEST_CASES", "80"))
SIZES = [0, 1, 1, 2, 2, 3, 4, 4, 5, 6, 8]
INPUTS = {"x": ("a", "b"), "y": ("a", "c"), "z": ("c", "b")}


class Chain:
    """Builds a graph whose float tensors all have rank 2."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.tensors = list(INPUTS)
        steps = [
            self.slice,
            self.slice,
            self.pad,
            self.concat,
            self.add,
            self.add,
            self.reshape,
            self.reshape,
        ]
        steps += [self.transpose, self.tile, self.expand, self.split, self.range, self.pool]
        for _ in range(self.random.randint(2, 5)):
            self.tensors.append(self.random.choice(steps)(self.tensor(), self.random.randrange(2)))
        self.outputs = self.tensors[len(INPUTS) :]
        inputs = ", ".join(f"float[{', '.join(dims)}] {name}" for name, dims in INPUTS.items())
        outputs = ", ".join(f"float[?, ?] {name}" for name in self.outputs)
        self.text = f"({inputs}) => ({outputs}) {{\n" + "\n".join(self.lines) + "\n}"

    def node(self, op, *inputs):
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {op}({', '.join(inputs)})")
        return name

    def ints(self, *values):
        return self.node(f"Constant<value_ints = {list(values)}>")

    def pair(self, first, second, axis=0):
        return self.node("Concat<axis = 0>", *((second, first) if axis else (first, second)))

    def tensor(self):
        return self.tensors[-1] if self.random.random() < 0.6 else self.random.choice(self.tensors)

    def dim(self, tensor, axis):
        return self.node(f"Shape<start = {axis}, end = {axis + 1}>", tensor)

    def size(self, depth=2):
        choice = self.random.random()
        if choice < 0.2:
            return self.ints(self.random.randint(0, 4))
        if choice < 0.65 or depth == 0:
            return self.dim(self.tensor(), self.random.randrange(2))
        op = self.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
        right = self.ints(self.random.randint(2, 4)) if op in ("Div", "Mod") else self.size(depth - 1)
        return self.node(op, self.size(depth - 1), right)

    def bound(self):
        return (
            self.size() if self.random.random() < 0.6 else self.ints(self.random.choice([-3, -1, 0, 1, 99]))
        )

    def slice(self, x, axis):
        step = self.ints(self.random.choice([1, 1, 1, 2, 3, -1]))
        return self.node("Slice", x, self.bound(), self.bound(), self.ints(axis), step)

    def pad(self, x, axis):
        after = self.node("Abs", self.size())
        return self.node(
            "Pad", x, self.pair(self.ints(self.random.randint(0, 1)), after), '""', self.ints(axis)
        )

    def concat(self, x, axis):
        return self.node(f"Concat<axis = {axis}>", x, self.random.choice(self.tensors))

    def add(self, x, _):
        return self.node("Add", x, self.random.choice(self.tensors))

    def reshape(self, x, axis):
        other = self.ints(-1) if self.random.random() < 0.7 else self.size()
        allow_zero = self.random.randrange(2)
        return self.node(f"Reshape<allowzero = {allow_zero}>", x, self.pair(self.size(), other, axis))

    def transpose(self, x, _):
        return self.node("Transpose", x)

    def tile(self, x, axis):
        return self.node("Tile", x, self.pair(self.size(0), self.ints(1), axis))

    def expand(self, x, axis):
        return self.node("Expand", x, self.pair(self.node("Abs", self.size()), self.ints(1), axis))

    def split(self, x, axis):
        first = self.size()
        sizes = self.pair(first, self.node("Sub", self.dim(x, axis), first))
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name}, {name}_rest = Split<axis = {axis}>({x}, {sizes})")
        return name

    def range(self, x, axis):
        ends = [self.node("Squeeze", end) for end in (self.size(), self.size(), self.ints(1 + axis))]
        line = self.node("Cast<to = 1>", self.node("Range", *ends))
        return self.node("Add", x, self.node("Unsqueeze", line, self.ints(axis)))

    def pool(self, x, _):
        pool = "MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>"
        return self.node("Squeeze", self.node(pool, self.node("Unsqueeze", x, self.ints(1))), self.ints(1))


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def attempt(function, *arguments):
    """None if the reference refuses. Its errors have no common base."""
    try:
        return function(*arguments)
    except Exception:
        return None


def all_hold(conditions, dims):
    return all(eval(str(condition), {}, dims) for condition in conditions)


def is_disputed(chain, feeds, results):
    """Around empty tensors, ONNX Runtime allows what the standard forbids, as unequal dims in Concat."""
    if all(array.size for array in [*feeds.values(), *results]):
        return False
    second = attempt(ReferenceEvaluator(encode(chain.text)).run, None, feeds)
    return second is None or not all(map(np.array_equal, results, second))


def check_size(chain, session, shapes, model, dims):
    feeds = {
        name: np.random.default_rng(0).random([dims[d] for d in axes], "f") for name, axes in INPUTS.items()
    }
    expected = attempt(session.run, None, feeds)
    if expected is not None and is_disputed(chain, feeds, expected):
        return
    where = f"{chain.text}\nat {dims}"
    if shapes is None:
        assert expected is None, f"no size is said to be valid for {where}"
        return
    assumed = all_hold(shapes["assumptions"], dims)
    if assumed and not all_hold(shapes["rules"], dims):
        assert expected is None, f"{shapes['rules']} refuse {where}"
        with pytest.raises(lamina.InputError):
            model.run(feeds)
    elif expected is not None:
        results = model.run(feeds)
        for name, wanted in zip(chain.outputs, expected, strict=True):
            np.testing.assert_array_equal(results[name], wanted, f"{name} of {where}", strict=True)
            if assumed:
                shape = shapes["values"][name]["shape"]
                assert tuple(eval(str(dim), {}, dims) for dim in shape) == wanted.shape, f"{name} of {where}"


@pytest.mark.parametrize("seed", range(CASES))
def test_rules_shapes_and_results_agree_with_the_reference(seed):
    chain = Chain(seed)
    encoded = encode(chain.text)
    session = attempt(reference_session, encoded)
    try:
        shapes, model = lamina.infer_shapes(encoded), lamina.load(encoded, threads=1)
    except lamina.ModelError:
        shapes = model = None
    if session is None:
        pytest.skip("ONNX Runtime does not load the model")
    for _ in range(24):
        check_size(chain, session, shapes, model, {name: chain.random.choice(SIZES) for name in "abc"})
