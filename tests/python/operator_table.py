"""The operator table. A family's file lists rows, and one line makes them tests:

    from operator_table import Case, const, f32, feed, i64, table

    test_conv = table([
        Case("Conv", x=f32("n", 4, "h", "w"), w=const(f32(8, 4, 3, 3)), attrs={"pads": [1, 1, 1, 1]}),
        Case("Log", f32("n", lo=0.1, hi=9), sizes=[{"n": 70}]),
        Case("Gather", f32("n", 3), i64("k", lo="-n", hi="n")),
        Case("Split", f32("n", 5), [2, 3], attrs={"axis": 1}, outputs=2),
        Case("s = Shape(x)  y = Reshape(z, s)", x=f32("a", "b"), z=f32("a*b")),
    ])

The first argument is an operator ("com.microsoft.Gelu" outside the standard), or nodes in ONNX's text
syntax, whose last node gives the outputs. Text that starts with "(" is a whole graph, and with "<" a whole
model; their declared inputs are made up unless the row describes them.

Inputs follow in the operator's order, by position or by name:

    f32(dims...)        made up for each run. Also f16, bf16, f64, i8 to i64, u8 to u64, and boolean. A dim is
                        a size, a name, or an expression of names. Values lie in [lo, hi), whose ends may be
                        such expressions too, or come from values=lambda rng, shape: array.
    feed(array)         given at run time, always with these values
    const(f32(2, 3))    an initializer, as is a bare array, list or number (int64 or float32)
    None                an optional input that is left out

Each row is checked at each of its sizes, and again with each named dim in turn at 0 and at 1:

    results   equal the reference's. At 0 and 1, Lamina may refuse what the reference refuses.
    shapes    from infer_shapes are known, and equal the real ones; its rules hold.
    regions   chosen at random equal that part of the whole, with inputs poisoned outside input_regions.
    layouts   (channels-last, permuted, spaced and reversed inputs) and thread counts change nothing.

The options of a row are the keyword arguments of Case.
"""

import re
import zlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from input_specs import *  # noqa: F403 (rows import them from here)
from input_specs import Input, Weight, const, runs, tensor
from operator_checks import check_case

DEFAULT_OPSET = 22


class Case:
    """One row of the table.

    attrs:        The operator's attributes. An array becomes a tensor.
    outputs:      How many, or their names, with "" for one that is left out.
    opset:        Of the standard domain.
    sizes:        One dict of dim sizes for each run, such as [{"h": 33, "w": 70}]. Dims left out are small.
    reference:    "ort" (onnx.reference where it has no kernel), "onnx", or a function from the input arrays,
                  in order, to the output or a list of the outputs.
    rtol, atol:   The defaults suit each dtype. Integers are compared exactly, unless atol is given.
    refuses:      Edge sizes that Lamina may refuse though the reference runs, and why: {"h=0": "no window"}.
    skip:         Edge sizes at which the reference is wrong or crashes, and why. Lamina still runs them.
    unknown_dims: The output's shape depends on the values of inputs, so it need not be known at load.
    id:           The test's name.
    """

    def __init__(
        self,
        op,
        /,
        *positional,
        attrs=None,
        outputs=None,
        opset=DEFAULT_OPSET,
        sizes=({},),
        reference="ort",
        rtol=None,
        atol=None,
        refuses=None,
        skip=None,
        unknown_dims=False,
        id=None,
        **named,
    ):
        self.op = op.strip()
        self.attrs = attrs or {}
        self.outputs = [f"out{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
        self.opset = opset
        self.sizes = [sizes] if isinstance(sizes, dict) else sizes
        self.reference = reference
        self.rtol, self.atol = rtol, atol
        self.refuses, self.skip = refuses or {}, skip or {}
        self.unknown_dims = unknown_dims
        self.given = {f"in{index}": value for index, value in enumerate(positional)} | named
        self.id = id or "-".join(re.findall(r"=\s*([\w.]+)\s*[(<]", self.op)[:4]) or self.op

    def build(self):
        """Returns the model, and its operands by name: an Input, a constant array, or None."""
        rng = self.rng()
        operands = {}
        for name, value in self.given.items():
            if isinstance(value, Weight):
                value = value.like.make(rng, {})
            operands[name] = value if value is None or isinstance(value, Input) else const(value)

        model = onnx.parser.parse_model(self.op) if self.op.startswith("<") else self._model(operands)
        graph = model.graph
        declared = {info.name: _declared_input(info) for info in graph.input}
        operands = declared | operands
        del graph.input[:]
        for name, value in operands.items():
            if isinstance(value, Input):
                code = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(name, code, value.dims))
            elif value is not None:
                graph.initializer.append(numpy_helper.from_array(value, name))
        return model, operands

    def rng(self):
        return np.random.default_rng(zlib.crc32(self.op.encode()))

    def runs(self, operands):
        return runs(self.sizes, operands)

    def _model(self, operands):
        if self.op.startswith("("):
            graph = onnx.parser.parse_graph(f"row {self.op}")
        elif "=" in self.op:
            graph = onnx.parser.parse_graph(f"row () => () {{ {self.op} }}")
        else:
            domain, _, op = self.op.rpartition(".")
            attrs = {
                name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                for name, value in self.attrs.items()
            }
            inputs = ["" if value is None else name for name, value in operands.items()]
            node = helper.make_node(op, inputs, self.outputs or ["out0"], domain=domain, **attrs)
            graph = helper.make_graph([node], "row", [], [])
        if not graph.output:
            names = self.outputs or graph.node[-1].output
            graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in {node.domain for node in graph.node} - {""}]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _declared_input(info):
    declared = info.type.tensor_type
    dims = (dim.dim_param or dim.dim_value for dim in declared.shape.dim)
    return tensor(helper.tensor_dtype_to_np_dtype(declared.elem_type), *dims) if declared.elem_type else None


def table(rows):
    """Returns a test function with one case for each row."""
    rows = list(rows)

    @pytest.mark.parametrize("case", rows, ids=[row.id for row in rows])
    def test(case):
        check_case(case)

    return test
