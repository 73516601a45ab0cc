"""A family's fixture: one line of JSON, then the bytes that it points into, all compressed as one stream."""

import hashlib
import json
import lzma
import re
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")
import numpy as np

FOLDER = Path(__file__).parent


def families():
    return sorted(path.stem for path in (FOLDER / "rows").glob("*.py"))


def rows_path(family):
    return FOLDER / "rows" / f"{family}.py"


def fixture_path(family):
    return FOLDER / "recorded" / f"{family}.xz"


def rows_hash(family):
    """Ignores white space and trailing commas, so that formatting a file does not outdate its fixture."""
    text = re.sub(r"\s", "", rows_path(family).read_text(encoding="utf-8"))
    return hashlib.sha256(re.sub(r",(?=[)\]}])", "", text).encode()).hexdigest()


def write(family, document):
    """The document is JSON's types, bytes and arrays."""
    data = bytearray()

    def encode(value):
        if isinstance(value, bytes):
            data.extend(value)
            return {"$bytes": len(value)}
        return {"$array": value.tobytes(), "dtype": value.dtype.name, "shape": value.shape}

    header = json.dumps(document, default=encode, separators=(",", ":"))
    fixture_path(family).parent.mkdir(exist_ok=True)
    fixture_path(family).write_bytes(lzma.compress(header.encode() + b"\n" + data))


def read(family):
    with lzma.open(fixture_path(family)) as stream:

        def decode(value):
            if "$bytes" in value:
                return stream.read(value["$bytes"])
            if "$array" in value:
                return np.frombuffer(value["$array"], value["dtype"]).reshape(value["shape"]).copy()
            return value

        return json.loads(stream.readline(), object_hook=decode)
