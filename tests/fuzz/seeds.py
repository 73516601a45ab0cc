"""The first inputs of each fuzz target, made from the models and fixtures of the tests. See targets.h."""

import importlib
import io
import re
import struct
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests" / "python"
sys.path[:0] = [str(TESTS), str(TESTS / "operators")]

from graph_defs import field, varint  # noqa: E402
from hostile_models import MODELS  # noqa: E402
from tf_fixtures import storage  # noqa: E402

LARGEST = 32 << 10


def call(model, feeds, outputs=(), shapes=None):
    encoded = field(1, model) + field(2, 0) + b"".join(field(4, name) for name in outputs)
    for name, array in feeds.items():
        feed = field(1, name) + b"".join(field(2, size) for size in array.shape)
        feed += field(3, array.tobytes()[:512])
        if shapes and name in shapes:
            feed += field(4, b"".join(field(2 if isinstance(dim, str) else 1, dim) for dim in shapes[name]))
        encoded += field(3, feed)
    return encoded


def operator_rows():
    """Yields the model and the feeds of each row of the operator table."""
    # The rows are only built here, so they need no Lamina.
    sys.modules.setdefault("lamina", mock.MagicMock())
    table = importlib.import_module("operator_table")
    cases = []
    table.table = cases.extend
    for path in sorted((TESTS / "operators").glob("test_*.py")):
        importlib.import_module(path.stem)
    for case in cases:
        model, operands = case.build()
        sizes, _ = next(case.runs(operands))
        inputs = {name: value for name, value in operands.items() if isinstance(value, table.Input)}
        feeds = {name: value.make(case.rng(), sizes) for name, value in inputs.items()}
        yield model.SerializeToString(), feeds


def tensorflow_files():
    with tarfile.open(TESTS / "tf_fixtures" / "files.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def bundles(files):
    for name, index in files.items():
        if not name.endswith(".index"):
            continue
        # The footer starts with the offset of the block that follows the only data block and its checksum.
        low, high = index[-48:-46]
        block = index[: (low if low < 128 else low - 128 + high * 128) - 5]
        prefix = name.removesuffix("index") + "data"
        rest = b"".join(field(2, files[each]) for each in sorted(files) if each.startswith(prefix))
        rest += field(3, "6 4 1,2:-")
        literal = varint(len(block)) + b"\xf4" + struct.pack("<H", len(block) - 1) + block
        yield from (index, field(1, block) + rest, field(1, literal) + rest + field(4, 1))


def arrays():
    def saved(save, *positional, **named):
        save(stream := io.BytesIO(), *positional, **named)
        return stream.getvalue()

    for dtype in ("<f4", ">f8", "<f2", "<i8", "u1", "?"):
        array = np.arange(6).reshape(2, 3).astype(dtype)
        yield from (saved(np.save, each) for each in (array, array.T, array[0, 0], array[:0]))
        yield from (saved(save, x=array, y=array.T) for save in (np.savez, np.savez_compressed))
    for code in set(TensorProto.DataType.values()) - {TensorProto.UNDEFINED, TensorProto.STRING}:
        tensor = helper.make_tensor("x", code, [1, 3], [1, 1, 1])
        yield tensor.SerializeToString()
        yield numpy_helper.from_array(numpy_helper.to_array(tensor)).SerializeToString()


def all_seeds():
    """A list of inputs for each target."""
    files = tensorflow_files()
    onnx_rows = list(operator_rows())
    onnx_rows += [(path.read_bytes(), {}) for path in sorted(ROOT.glob("tests/api/models/*.onnx"))]
    tf_rows = [row for family in storage.families() for row in storage.read(family)["rows"]]
    tf_files = [data for name, data in files.items() if name.endswith((".pb", ".meta"))]
    options = [
        "seq=128",
        "seq=1:512",
        "x=1,3,h,w",
        "y[:, ..., 0:64, -3:]",
        "[1:2]",
        "z[...]",
        "1.5GB",
        "64MiB",
    ]
    profiles = re.findall(r"```json\n(.*?)```", (ROOT / "docs" / "targets.md").read_text(), re.DOTALL)
    seeds = {
        "onnx": [model for model, _ in onnx_rows],
        "tensorflow": [row["graphs"][-1] for row in tf_rows] + tf_files,
        "bundle": list(bundles(files)),
        "arrays": list(arrays()),
        "profile": [text.encode() for text in profiles],
        "options": [text.encode() for text in options],
        "graphs": [call(*row) for row in onnx_rows]
        + [call(case.model, case.feeds) for case in MODELS.values()]
        + [
            call(row["graphs"][-1], row["runs"][0]["feeds"], row["outputs"], row["shapes"]) for row in tf_rows
        ],
    }
    return {target: [seed for seed in inputs if len(seed) <= LARGEST] for target, inputs in seeds.items()}
