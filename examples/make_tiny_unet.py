"""Writes tiny_unet.onnx: a two-level U-Net with seeded random weights, for any batch, height and width."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Net:
    """Collects nodes and weights. Each method returns the name of its result."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def weight(self, name: str, shape: tuple[int, ...], deviation: float) -> str:
        values = self.rng.normal(0, deviation, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def conv(self, name: str, x: str, inputs: int, outputs: int, size: int) -> str:
        w = self.weight(f"{name}.weight", (outputs, inputs, size, size), (2 / inputs) ** 0.5 / size)
        b = self.weight(f"{name}.bias", (outputs,), 0.1)
        self.nodes.append(helper.make_node("Conv", [x, w, b], [name], name, pads=[size // 2] * 4))
        return name

    def block(self, name: str, x: str, inputs: int, outputs: int) -> str:
        convolved = self.conv(f"{name}.conv", x, inputs, outputs, 3)
        self.nodes.append(helper.make_node("Relu", [convolved], [name], name))
        return name

    def down(self, name: str, x: str) -> str:
        self.nodes.append(helper.make_node("MaxPool", [x], [name], name, kernel_shape=[2, 2], strides=[2, 2]))
        return name

    def up_and_join(self, name: str, x: str, skip: str) -> str:
        self.weights.append(numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), f"{name}.scales"))
        self.nodes.append(helper.make_node("Resize", [x, "", f"{name}.scales"], [f"{name}.up"], f"{name}.up"))
        self.nodes.append(helper.make_node("Concat", [f"{name}.up", skip], [name], name, axis=1))
        return name


def make_model() -> onnx.ModelProto:
    net = Net()
    encoder1 = net.block("encoder1", "image", 3, 8)
    encoder2 = net.block("encoder2", net.down("pool1", encoder1), 8, 16)
    bottom = net.block("bottom", net.down("pool2", encoder2), 16, 32)
    decoder2 = net.block("decoder2", net.up_and_join("join2", bottom, encoder2), 48, 16)
    decoder1 = net.block("decoder1", net.up_and_join("join1", decoder2, encoder1), 24, 8)
    net.conv("logits", decoder1, 8, 2, 1)

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [None] * 4)
    graph = helper.make_graph(net.nodes, "tiny_unet", [image], [logits], net.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


if __name__ == "__main__":
    model = make_model()
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("tiny_unet.onnx"))
