"""Compile a neural network once, and run it on a CPU at any input size.

>>> model = lamina.load("model.onnx")
>>> outputs = model.run({"image": image})
"""

from lamina import ops
from lamina._core import __version__
from lamina._errors import BudgetError, CancelledError, Error, InputError, ModelError, UnsupportedError
from lamina._model import Model, TensorInfo, infer_shapes, load

__all__ = [
    "BudgetError",
    "CancelledError",
    "Error",
    "InputError",
    "Model",
    "ModelError",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "infer_shapes",
    "load",
    "ops",
]
