"""A folder of models with their cards, and inputs for them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Dims = dict[str, int]
Shape = list[int | str]
Fill = str | dict[str, list[int]]  # "normal", "ones", "zeros" or {"int": [low, high]}, without high
Arrays = dict[str, NDArray[Any]]


def write_card(model: Path, dims: dict[str, Dims], fills: dict[str, Fill]) -> None:
    model.with_suffix(".json").write_text(json.dumps({"dims": dims, "inputs": fills}) + "\n")


@dataclass
class Model:
    """NAME.onnx with its card NAME.json."""

    path: Path
    dims: dict[str, Dims]
    inputs: dict[str, tuple[np.dtype[Any], Shape, Fill]]

    @classmethod
    def read(cls, path: Path) -> "Model":
        import onnx  # here, so that the TensorFlow benchmark runs without it

        card = json.loads(path.with_suffix(".json").read_text())
        inputs = {}
        for value in onnx.load(path, load_external_data=False).graph.input:
            if value.name in card["inputs"]:
                tensor = value.type.tensor_type
                dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                shape = [dim.dim_param or dim.dim_value for dim in tensor.shape.dim]
                inputs[value.name] = (dtype, shape, card["inputs"][value.name])
        return cls(path, card["dims"], inputs)

    @property
    def quick_dims(self) -> list[Dims]:
        return [dims for size, dims in self.dims.items() if size != "large"]

    def feeds(self, dims: Dims) -> Arrays:
        rng = np.random.default_rng(0)
        feeds: Arrays = {}
        for name, (dtype, declared, fill) in self.inputs.items():
            shape = [dims[dim] if isinstance(dim, str) else dim for dim in declared]
            if isinstance(fill, dict):
                feeds[name] = rng.integers(fill["int"][0], fill["int"][1], shape).astype(dtype)
            elif fill == "normal":
                feeds[name] = rng.standard_normal(shape, dtype=np.float32).astype(dtype, copy=False)
            else:
                feeds[name] = np.full(shape, {"zeros": 0, "ones": 1}[fill], dtype)
        return feeds
