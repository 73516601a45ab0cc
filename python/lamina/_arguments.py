"""Checks what users pass, and puts it in the plain forms that the extension takes."""

import operator
import os
import sys
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any

from lamina import _core
from lamina._errors import InputError

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview
Dims = Mapping[str, int | tuple[int, int | None]]
InputShapes = Mapping[str, Sequence[int | str]]
Region = slice | EllipsisType | tuple[slice | EllipsisType, ...]

_MAX_THREADS = 1024


def integer(value: Any, what: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{what} must be an integer, not {value!r}") from None
    if not 0 <= number <= sys.maxsize:
        raise InputError(f"{what} must be between 0 and 2**63 - 1, not {number}")
    return number


def byte_count(value: int | str, what: str) -> int:
    return _core.parse_bytes(value) if isinstance(value, str) else integer(value, what)


def share(rank: int, world_size: int) -> tuple[int, int]:
    rank, world_size = integer(rank, "rank"), integer(world_size, "world_size")
    if not rank < world_size < 2**31:
        raise InputError(
            f"rank must be below world_size, which must be below 2**31; they are {rank} and {world_size}"
        )
    return rank, world_size


def set_resources(
    options: _core.Options,
    threads: int | None,
    memory_budget: int | str | None,
    deterministic: bool,
    cache_capacity: int,
    cache_bytes: int | str,
) -> None:
    threads = integer(threads or 0, "threads")
    if threads > _MAX_THREADS:
        raise InputError(f"threads must be at most {_MAX_THREADS}, not {threads}")
    options.threads = threads
    if memory_budget is not None:
        options.memory_budget = byte_count(memory_budget, "memory_budget")
    options.deterministic = bool(deterministic)
    options.cache_capacity = integer(cache_capacity, "cache_capacity")
    options.cache_bytes = byte_count(cache_bytes, "cache_bytes")


def sizes(dims: Mapping[str, int] | None) -> dict[str, int]:
    return {name: integer(size, f"dim '{name}'") for name, size in (dims or {}).items()}


def source(model: ModelSource) -> _core.Source:
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.Source.contents(bytes(model))
    if hasattr(model, "SerializeToString"):
        raise TypeError("a model must be a path or bytes; give `model.SerializeToString()`")
    return _core.Source.file(os.fsencode(model))


def absolute(path: str | os.PathLike[str]) -> str:
    """Links stay unresolved, because external data is looked for beside the name that was given."""
    name = os.fsdecode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


def dim_range(name: str, value: object) -> tuple[int, int | None]:
    what = f"dim '{name}'"
    if not isinstance(value, tuple | list):
        size = integer(value, what)
        return size, size
    if len(value) != 2:
        raise InputError(f"{what} must be a size or a pair (min, max), not {value!r}")
    return integer(value[0], what), None if value[1] is None else integer(value[1], what)


def _name(value: object, what: str) -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{what} must be a name, not {value!r}")
    return value or ""


def options(
    dims: Dims | None,
    input_shapes: InputShapes | None,
    outputs: Sequence[str] | None,
    signature: str | None,
    function: str | None,
) -> _core.Options:
    result = _core.Options()
    for name, value in (dims or {}).items():
        result.bound_dim(name, *dim_range(name, value))
    result.input_shapes = {
        name: [dim if isinstance(dim, str) else integer(dim, f"a dim of input '{name}'") for dim in shape]
        for name, shape in (input_shapes or {}).items()
    }
    result.outputs = [outputs] if isinstance(outputs, str) else list(outputs or ())
    result.signature = _name(signature, "signature")
    result.function = _name(function, "function")
    return result


def other_spelling(name: str) -> str:
    """TensorFlow names the first output of a node both "x" and "x:0"."""
    return name.removesuffix(":0") if name.endswith(":0") else f"{name}:0"


def intervals(name: str, region: Region, rank: int | None) -> list[tuple[int, int]]:
    """One (begin, end) for each leading axis. `rank` is needed only for an ellipsis before a slice."""
    parts = list(region) if isinstance(region, tuple | list) else [region]
    if parts and parts[-1] is ...:
        parts.pop()
    elif rank is not None and ... in parts:
        position = parts.index(...)
        parts[position : position + 1] = [slice(None)] * (rank - len(parts) + 1)
    result = []
    for part in parts:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise InputError(f"the region of '{name}' must be slices with step 1, such as 0:64, not {part!r}")
        result.append((_clip(name, part.start, 0), _clip(name, part.stop, sys.maxsize)))
    return result


def _clip(name: str, bound: Any, default: int) -> int:
    try:
        return default if bound is None else max(-sys.maxsize, min(operator.index(bound), sys.maxsize))
    except TypeError:
        raise InputError(f"the region of '{name}' must have integer bounds, not {bound!r}") from None
