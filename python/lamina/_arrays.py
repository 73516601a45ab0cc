"""The conversions that the extension asks for when it cannot use an array as it is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina._errors import InputError, UnsupportedError


def to_native(name: str, value: object) -> tuple[NDArray[Any], bool]:
    """Returns an aligned array in this machine's byte order, and whether it holds bfloat16 as uint16."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"input '{name}' is not an array: {error}") from None
    is_bfloat16 = array.dtype.name == "bfloat16"
    if is_bfloat16:
        array = array.view(np.uint16)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise InputError(f"input '{name}' has dtype {array.dtype}; expected a float, integer or bool array")
    return np.require(array, array.dtype.newbyteorder("="), "A"), is_bfloat16


def to_target(name: str, array: object) -> tuple[NDArray[Any], bool]:
    """Checks that an output can be written into `array`, and returns a view of it as `to_native` does."""
    what = f"the array given for output '{name}'"
    if not isinstance(array, np.ndarray):
        raise InputError(f"{what} must be a NumPy array, not {type(array).__name__}")
    if not array.flags.writeable:
        raise InputError(f"{what} is read-only")
    if array.dtype.name == "bfloat16":
        return array.view(np.uint16), True
    if array.dtype.kind not in "biuf" or array.itemsize > 8 or not array.dtype.isnative:
        raise InputError(f"{what} has dtype {array.dtype}; expected the output's, in native byte order")
    return array, False


def view_as_bfloat16(bits: NDArray[np.uint16]) -> NDArray[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError("a bfloat16 output needs the package ml_dtypes") from None
    array: NDArray[Any] = bits.view(ml_dtypes.bfloat16)
    return array
