"""Runs ONNX's own test cases, from the installed onnx package, through lamina.backend.

Each case runs three times: as it is, with a name for every input dim, and with its inputs as constants. Each
time the results must be the recorded ones, and the inferred shapes must be theirs.

    python scripts/onnx_suite.py [REGEX]
"""

import collections
import copy
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import lamina
import lamina.backend

KINDS = ("node", "pytorch-converted", "pytorch-operator", "simple")
# The recorded results of these come from NumPy's random stream, so only their dtypes and shapes are compared.
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")


def cases() -> list[TestCase]:
    return [
        case for kind in KINDS for case in sorted(load_model_tests(kind=kind), key=lambda case: case.name)
    ]


def read_value(path: Path, declared: onnx.TypeProto) -> Any:
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def read_values(folder: Path, stem: str, infos: list[onnx.ValueInfoProto]) -> dict[str, Any]:
    return {
        info.name: read_value(folder / f"{stem}_{index}.pb", info.type) for index, info in enumerate(infos)
    }


def with_named_dims(model: onnx.ModelProto) -> onnx.ModelProto:
    """Lists of integers keep their length, which often decides a rank."""
    named = copy.deepcopy(model)
    for index, info in enumerate(named.graph.input):
        declared = info.type.tensor_type
        if declared.elem_type != onnx.TensorProto.INT64 or len(declared.shape.dim) > 1:
            for axis, dim in enumerate(declared.shape.dim):
                dim.dim_param = f"d{index}_{axis}"
    return named


def with_constants(model: onnx.ModelProto, constants: dict[str, Any]) -> onnx.ModelProto:
    frozen = copy.deepcopy(model)
    frozen.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    return frozen


def check_shapes(model: onnx.ModelProto, feeds: dict[str, Any], expected: dict[str, Any]) -> None:
    document = lamina.infer_shapes(model.SerializeToString())
    sizes: dict[str, int] = {}
    for info in model.graph.input:
        if info.name in feeds and info.type.tensor_type.HasField("shape"):
            dims = zip(info.type.tensor_type.shape.dim, feeds[info.name].shape, strict=True)
            sizes |= {dim.dim_param: size for dim, size in dims if dim.dim_param}
    claims = list(document["rules"])
    for name, array in expected.items():
        inferred = document["values"][name]
        if not isinstance(array, np.ndarray) or inferred["shape"] is None:
            continue
        assert (inferred["dtype"], len(inferred["shape"])) == (array.dtype.name, array.ndim), inferred
        claims += [f"({dim}) == {size}" for dim, size in zip(inferred["shape"], array.shape, strict=True)]

    def is_false(claim: str) -> bool:
        is_known = all(name in sizes for name in re.findall(r"\w+", claim) if name in document["symbols"])
        return is_known and not eval(claim, {}, sizes)

    if not any(map(is_false, document["assumptions"])):
        false = list(filter(is_false, claims))
        assert not false, f"{false} for {sizes}"


def check_run(
    case: TestCase, model: onnx.ModelProto, feeds: dict[str, Any], expected: dict[str, Any]
) -> None:
    results = lamina.backend.prepare(model).run(feeds)
    if RANDOM.fullmatch(case.name):
        assert [(a.dtype, a.shape) for a in results] == [(a.dtype, a.shape) for a in expected.values()]
    else:
        for result, wanted in zip(results, expected.values(), strict=True):
            assert isinstance(result, list) == isinstance(wanted, list)
            references, items = (wanted, result) if isinstance(wanted, list) else ([wanted], [result])
            Runner.assert_similar_outputs(references, items, case.rtol, case.atol)
    check_shapes(model, feeds, expected)


def check(case: TestCase) -> None:
    """Raises lamina.UnsupportedError if Lamina refuses the case, and another error if it gets it wrong."""
    assert case.model_dir is not None
    model = onnx.load(Path(case.model_dir) / "model.onnx")
    lamina.backend.prepare(model)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [info for info in model.graph.input if info.name not in weights]
    for folder in sorted(Path(case.model_dir).glob("test_data_set_*")):
        feeds = read_values(folder, "input", inputs)
        expected = read_values(folder, "output", list(model.graph.output))
        check_run(case, model, feeds, expected)
        tensors = {info.name: feeds[info.name] for info in inputs if info.type.HasField("tensor_type")}
        others = {name: value for name, value in feeds.items() if name not in tensors}
        for what, variant, given in (
            ("named dims", with_named_dims(model), feeds),
            ("constant inputs", with_constants(model, tensors), others),
        ):
            try:
                check_run(case, variant, given, expected)
            except (AssertionError, lamina.Error) as error:
                raise AssertionError(f"with {what}: {error}") from error


def main() -> int:
    pattern = re.compile(sys.argv[1] if len(sys.argv) > 1 else "")
    counts: dict[str, collections.Counter[str]] = {kind: collections.Counter() for kind in KINDS}
    for case in filter(lambda case: pattern.search(case.name), cases()):
        verdict, why = "random" if RANDOM.fullmatch(case.name) else "right", ""
        try:
            check(case)
        except lamina.UnsupportedError as error:
            verdict, why = "refused", str(error)
        except (AssertionError, lamina.Error) as error:
            verdict, why = "WRONG", str(error)
        counts[case.kind][verdict] += 1
        if verdict != "right":
            print(verdict, case.name, " ".join(why.split())[:300], flush=True)
    for kind, verdicts in counts.items():
        print(f"{kind}: {dict(verdicts)} of {verdicts.total()}")
    return int(any("WRONG" in verdicts for verdicts in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
