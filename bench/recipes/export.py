"""What a recipe is, and how it becomes NAME.onnx and NAME.json."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from bench.suite import Fill, Shape, write_card

Inputs = dict[str, tuple[Shape, Fill]]
Sizes = dict[str, tuple[int, int, int]]  # a dim's small, usual and large value

IMAGE: Shape = ["batch", 3, "height", "width"]
TOKENS: Shape = ["batch", "seq"]


@dataclass
class Recipe:
    module: nn.Module
    inputs: Inputs
    outputs: list[str]
    sizes: Sizes
    dynamo: bool = False  # the exporter built on torch.export, or else the TorchScript one


def by_name(*recipes: Callable[[], Recipe]) -> dict[str, Callable[[], Recipe]]:
    return {recipe.__name__: recipe for recipe in recipes}


class Call(nn.Module):
    """Gives `model` a flat signature of tensors."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *args: Tensor) -> Any:
        return self.function(self.model, *args)


def calibrated(model: nn.Module) -> nn.Module:
    """Gives each BatchNorm a random affine and the statistics of its real input."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1.0)
            nn.init.normal_(layer.bias, 0.2, 0.2)
    model.train()(torch.randn(4, 3, 128, 128))
    return model


def jittered(model: nn.Module) -> nn.Module:
    """Perturbs biases and norm scales, since exporters merge or drop those that are all 0 or all 1."""
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.02 * torch.randn_like(parameter))
    return model


def example(recipe: Recipe, name: str) -> Tensor:
    """An input at the small size, with 1 raised to 2 so that no exporter specialises on it."""
    shape, fill = recipe.inputs[name]
    size = [max(2, recipe.sizes[dim][0]) if isinstance(dim, str) else dim for dim in shape]
    if isinstance(fill, dict):
        return torch.randint(*fill["int"], size)
    return torch.ones(size, dtype=torch.int64) if fill == "ones" else torch.randn(size)


def export(make: Callable[[], Recipe], path: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.no_grad():
        recipe = make()
        torch.onnx.export(
            recipe.module.eval(),
            tuple(example(recipe, name) for name in recipe.inputs),
            path,
            input_names=list(recipe.inputs),
            output_names=recipe.outputs,
            verbose=False,
            **exporter_options(recipe),
        )

    model = onnx.load(path)
    for value in model.graph.input:
        declared = [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        if declared != recipe.inputs[value.name][0]:
            raise RuntimeError(f"{path.name}: input {value.name} was exported as {declared}")
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with local paths
    onnx.save(model, path)

    dims = {
        size: {dim: values[i] for dim, values in recipe.sizes.items()}
        for i, size in enumerate(("small", "usual", "large"))
    }
    write_card(path, dims, {name: fill for name, (_, fill) in recipe.inputs.items()})


def exporter_options(recipe: Recipe) -> dict[str, Any]:
    axes = {
        name: {axis: dim for axis, dim in enumerate(shape) if isinstance(dim, str)}
        for name, (shape, _) in recipe.inputs.items()
    }
    if not recipe.dynamo:
        return {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    shapes = tuple(axes.values())
    return {
        "dynamo": True,
        "opset_version": 18,
        "external_data": False,
        "dynamic_shapes": (shapes,) if isinstance(recipe.module, Call) else shapes,
    }
