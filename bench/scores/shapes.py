"""Check inferred shapes against those of a run in ONNX Runtime, with the exporter's hints removed.

A tensor is resolved when each dim is a number or an expression of the input dims alone. It is wrong when its
rank or a resolved dim disagrees with a run, and so is a rule that refuses a size which runs. A model whose
name ends in _data has dims that depend on data: it only must not be wrong.
"""

from argparse import ArgumentParser, Namespace
from typing import Any

import onnx

from bench.engines import in_new_process
from bench.scores import Result
from bench.suite import Dims, Model, Shape


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--engine", choices=["lamina", "onnx"], default="lamina", help="whose inference")


def infer(engine: str, proto: onnx.ModelProto) -> tuple[dict[str, Shape | None], list[str]]:
    if engine == "lamina":
        import lamina

        report: Any = lamina.infer_shapes(proto.SerializeToString())
        return {name: value["shape"] for name, value in report["values"].items()}, report["rules"]
    graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    return {
        value.name: [
            dim.dim_value if dim.HasField("dim_value") else dim.dim_param or "_unknown"
            for dim in value.type.tensor_type.shape.dim
        ]
        for value in [*graph.value_info, *graph.output]
        if value.type.tensor_type.HasField("shape")
    }, []


def real_shapes(proto: onnx.ModelProto, model: Model) -> list[dict[str, tuple[int, ...]]]:
    """The shape of each node's outputs, once for each of the model's quick sizes."""
    import onnxruntime as ort

    names = [name for node in proto.graph.node if node.op_type != "Constant" for name in node.output if name]
    del proto.graph.output[:]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = ort.InferenceSession(proto.SerializeToString(), options)
    runs = (zip(names, session.run(names, model.feeds(dims)), strict=True) for dims in model.quick_dims)
    return [{name: out.shape for name, out in run if hasattr(out, "shape")} for run in runs]


def evaluate(expression: int | str, dims: Dims) -> Any:
    """None where the expression uses a size that is not known before running."""
    try:
        return eval(str(expression), {"__builtins__": {"min": min, "max": max}}, dict(dims))
    except NameError:
        return None


def compare(engine: str, model: Model) -> Result:
    proto = onnx.load(model.path)
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    inferred, rules = infer(engine, proto)
    runs = real_shapes(proto, model)

    unresolved, wrong = {}, {}
    for dims, run in zip(model.quick_dims, runs, strict=True):
        for rule in rules:
            if evaluate(rule, dims) not in (None, True):
                wrong[rule] = f"rule {rule} refuses {dims}"
        for name, real in run.items():
            shape = inferred.get(name)
            sizes = [None] * len(real) if shape is None else [evaluate(dim, dims) for dim in shape]
            if shape is None or None in sizes:
                unresolved[name] = f"{name}: {shape}"
            if len(sizes) != len(real) or any(s not in (None, r) for s, r in zip(sizes, real, strict=True)):
                wrong[name] = f"{name}: {shape} is {list(real)} at {dims}"

    faults = [*wrong.values(), *([] if model.path.stem.endswith("_data") else unresolved.values())]
    text = f"{len(runs[0]) - len(unresolved)}/{len(runs[0])} resolved, {len(wrong)} wrong"
    return Result(not faults, f"{text}; first: {faults[0][:160]}" if faults else text)


def score(model: Model, args: Namespace) -> Result:
    return in_new_process(compare, args.engine, model)
