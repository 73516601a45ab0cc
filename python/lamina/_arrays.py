"""The conversions that the extension asks for when it cannot use an array as it is."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina._errors import InputError, UnsupportedError

# The types of the package ml_dtypes that ONNX has. They cross into the extension as their bits.
_EXTRA_DTYPES = frozenset(
    {"bfloat16", "float4_e2m1fn", "int4", "uint4", "int2", "uint2"}
    | {f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}
)


def _is_plain(dtype: np.dtype[Any]) -> bool:
    return (
        issubclass(dtype.type, (np.bool_, np.integer, np.floating))
        and dtype.kind != "m"
        and dtype.itemsize <= 8
    )


def _bits_of(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"{array.dtype.byteorder}u{array.itemsize}")


def dtype_named(name: str) -> np.dtype[Any]:
    if name not in _EXTRA_DTYPES:
        return np.dtype(name)
    try:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError):
        raise UnsupportedError(f"the dtype {name} needs the package ml_dtypes, 0.5 or newer") from None
    return dtype


def _with_dtype(name: str, numbers: NDArray[Any], wanted: str) -> NDArray[Any]:
    """Floats may be rounded, but integers and bools must keep their values."""
    with np.errstate(all="ignore"):
        array = numbers.astype(dtype_named(wanted))
        back = array.astype(np.float64)
    lost = np.isfinite(numbers) & ~np.isfinite(back) if "float" in wanted else back != numbers
    if lost.any():
        raise InputError(f"input '{name}' takes {wanted}, which cannot hold {numbers[lost][0]}")
    return array


def to_native(name: str, value: object, wanted: str) -> tuple[NDArray[Any], str]:
    """Returns an aligned array in this machine's byte order, and the name of the dtype that it stands for.

    Lists and Python's numbers get the dtype `wanted`, unless that is "undefined".
    """
    try:
        if type(value).__name__ == "TensorProto":
            value = importlib.import_module("onnx.numpy_helper").to_array(value)
        elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            value = np.from_dlpack(value)
        array = np.asarray(value)
    except (BufferError, ImportError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"input '{name}' is not an array: {error}") from None
    if (
        isinstance(value, list | tuple | range | int | float)
        and wanted != "undefined"
        and _is_plain(array.dtype)
    ):
        array = _with_dtype(name, array, wanted)
    dtype = array.dtype
    if dtype.name in _EXTRA_DTYPES:
        array = _bits_of(array)
    elif not _is_plain(dtype):
        raise InputError(f"input '{name}' has dtype {dtype}; expected a float, integer or bool array")
    return np.require(array, array.dtype.newbyteorder("="), "A"), dtype.name


def to_target(name: str, array: object) -> tuple[NDArray[Any], str]:
    """Checks that an output can be written into `array`, and returns a view of it as `to_native` does."""
    what = f"the array given for output '{name}'"
    if not isinstance(array, np.ndarray):
        raise InputError(f"{what} must be a NumPy array, not {type(array).__name__}")
    if not array.flags.writeable:
        raise InputError(f"{what} is read-only")
    if array.dtype.name in _EXTRA_DTYPES and array.dtype.isnative:
        return _bits_of(array), array.dtype.name
    if not _is_plain(array.dtype) or not array.dtype.isnative:
        raise InputError(f"{what} has dtype {array.dtype}; expected the output's, in native byte order")
    return array, array.dtype.name


def view_as(bits: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Views an output's bits as the type of ml_dtypes that has this name."""
    return bits.view(dtype_named(dtype))
