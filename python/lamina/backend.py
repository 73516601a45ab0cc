"""Lamina as an ONNX backend: the interface of `onnx.backend.base`. It needs the package onnx.

>>> outputs = lamina.backend.prepare(model_proto).run([image])
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from lamina import _arguments
from lamina._errors import InputError, UnsupportedError
from lamina._model import Model, load

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._inputs = [name for name, _, _ in model._compiled.inputs()]
        self._outputs = [info.name for info in model.outputs]
        self._results: Callable[..., tuple[Any, ...]] = base.namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the model's order, or one array.

        The result can be indexed by position or by name. Keywords are those of `Model.run`.
        """
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise InputError(f"the model has the inputs {self._inputs}, but {len(values)} were given")
            inputs = dict(zip(self._inputs, values, strict=True))
        results = self._model.run(inputs, **kwargs)
        return self._results(*(results.get(name) for name in self._outputs))


class Backend(base.Backend):
    """Keywords are those of `lamina.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """True for "CPU"."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether Lamina can run all of the model's operators and types."""
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | _arguments.ModelSource, device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        """Compiles a model, which may also be given as a path or as bytes."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"Lamina runs on the device 'CPU', not on '{device}'")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(load(source, **kwargs))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on an array for each named input. `opset_version` is the newest by default."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise InputError(f"the node has the inputs {names}, but {len(inputs)} were given")
        feeds = dict(inputs) if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_describe(name, value) for name, value in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(feeds)


def _describe(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        code = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, code, None)
    array = np.asarray(value)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
