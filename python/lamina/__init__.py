"""Compile a neural network once, and run it on a CPU at any input size.

>>> model = lamina.load("model.onnx")
>>> outputs = model.run({"image": image})
"""

import importlib as _importlib
import typing as _typing

from lamina import ops
from lamina._binding import IOBinding, OrtValue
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
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)

if _typing.TYPE_CHECKING:
    from lamina import backend as backend
    from lamina import dask as dask

__all__ = [
    "BudgetError",
    "CancelledError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "Model",
    "ModelError",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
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
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# Pickles, tracebacks and help() then use the public names, so the private modules stay free to change.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # These need optional packages, which are slow to import.
        if name in ("backend", "dask"):
            return _importlib.import_module(f"lamina.{name}")
        raise AttributeError(f"module 'lamina' has no attribute {name!r}")
