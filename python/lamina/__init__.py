"""Compile a neural network once, and run it on a CPU at any input size.

>>> model = lamina.load("model.onnx")
>>> outputs = model.run({"image": image})
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from lamina import ops
from lamina._core import __version__
from lamina._errors import BudgetError, CancelledError, Error, InputError, ModelError, UnsupportedError
from lamina._model import Model, TensorInfo, infer_shapes, load
from lamina._session import InferenceSession, ModelMetadata, NodeArg
from lamina._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)

if TYPE_CHECKING:
    from lamina import dask as dask

__all__ = [
    "BudgetError",
    "CancelledError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "Model",
    "ModelError",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "infer_shapes",
    "load",
    "ops",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        # Dask is optional, and slow to import.
        if name == "dask":
            return importlib.import_module("lamina.dask")
        raise AttributeError(f"module 'lamina' has no attribute {name!r}")
