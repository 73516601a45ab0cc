"""One small model for each kind of fault that fuzzing has found. They are also seeds of the fuzzers."""

import dataclasses

import numpy as np
from onnx import helper

from small_models import parse


@dataclasses.dataclass
class Hostile:
    """`outcome` is a pattern of the error, or the first output."""

    model: bytes
    feeds: dict
    outcome: object
    options: dict = dataclasses.field(default_factory=dict)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def onnx_nodes(nodes, outcome, options=None, opset=22, **feeds):
    """A model with the output `y`, whose inputs have the types of the feeds."""
    names = {"float32": "float", "float64": "double"}
    inputs = ", ".join(
        f"{names.get(array.dtype.name, array.dtype.name)}{list(array.shape) if array.ndim else ''} {name}"
        for name, array in feeds.items()
    )
    model = parse(f"({inputs}) => (y) {{ {nodes} }}", opset=opset)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return Hostile(model.SerializeToString(), feeds, outcome, options or {})


MODELS = {
    "recurrence without W": onnx_nodes(
        'y = RNN<hidden_size = 2>(x, "", r)', "input 1 is missing", x=ones(1, 1, 2), r=ones(1, 2, 2)
    ),
    "layer norm without a scale": onnx_nodes(
        'y = LayerNormalization(x, "", b)', "input 1 is missing", x=ones(2, 3), b=ones(3)
    ),
    "block weights left out": onnx_nodes(
        'y = com.microsoft.MatMulNBits<K = 16, N = 1, bits = 4, block_size = 16>(x, "", s)',
        "input 1 is missing",
        x=ones(1, 16),
        s=ones(1),
    ),
    "deformed without offsets": onnx_nodes(
        'y = DeformConv(x, w, "", b)', "input 2 is missing", x=ones(1, 1, 2, 2), w=ones(1, 1, 1, 1), b=ones(1)
    ),
    "budget below what an empty stage holds": onnx_nodes(
        "s = SplitToSequence(x)  y = SequenceAt(s, at)",
        "floor is set by .* of tensors that outlive",
        {"memory_budget": 256},
        x=ones(3, 64),
        at=np.array(0),
    ),
    "more work than int64 counts": onnx_nodes(
        f"y = RoiAlign<sampling_ratio = {2**63 - 1}, output_height = 3>(x, boxes, batch)",
        "samples a bin, which is too many",
        x=ones(1, 2, 4, 4),
        boxes=ones(2, 4),
        batch=np.zeros(2, np.int64),
    ),
}
