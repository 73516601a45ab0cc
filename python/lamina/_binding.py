"""Stand-ins for ONNX Runtime's OrtValue and IOBinding, on the CPU."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamina import _arguments
from lamina._arrays import dtype_named
from lamina._errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from lamina._session import InferenceSession
    from lamina._session_options import RunOptions

# By their numbers in ONNX's TensorProto.DataType.
_DTYPES = {
    **{1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool"},
    **{10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16", 17: "float8_e4m3fn"},
    **{18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz", 21: "uint4", 22: "int4"},
    **{23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2"},
}
_NUMBERS = {name: number for number, name in _DTYPES.items()}
_PACKED = ("uint4", "int4", "float4_e2m1fn", "uint2", "int2")
_TYPE_NAMES = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0"}


def tensor_type(dtype: str) -> str:
    return f"tensor({_TYPE_NAMES.get(dtype, dtype.replace('_', ''))})"


def _check_device(device_type: str) -> None:
    if str(device_type).lower() != "cpu":
        raise UnsupportedError(f"Lamina uses only the memory of the device 'cpu', not of {device_type!r}")


def _dtype_of(element_type: Any) -> np.dtype[Any]:
    """For memory that is laid out as ONNX Runtime has it."""
    try:
        is_number = isinstance(element_type, int | np.integer)
        dtype = dtype_named(_DTYPES[element_type]) if is_number else np.dtype(element_type)
    except (KeyError, TypeError):
        dtype = np.dtype(object)
    if element_type is None or dtype.name not in _NUMBERS:
        raise InputError(f"element_type must be a NumPy or ONNX type of numbers, not {element_type!r}")
    if dtype.name in _PACKED:
        raise UnsupportedError(f"Lamina does not pack {dtype.name}; use an array of the package ml_dtypes")
    return dtype


def _sizes(shape: Sequence[int] | None) -> list[int]:
    if shape is None:
        raise InputError("shape must be a list of sizes, not None")
    return [_arguments.integer(size, "a dim of shape") for size in shape]


def _array_at(address: int, element_type: Any, shape: Sequence[int] | None) -> NDArray[Any]:
    dtype, sizes = _dtype_of(element_type), _sizes(shape)
    if 0 in sizes:
        return np.empty(sizes, dtype)
    if not _arguments.integer(address, "buffer_ptr"):
        raise InputError(f"buffer_ptr is null, but the shape is {sizes}")
    memory = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(int(address))
    return np.ndarray(sizes, dtype, memoryview(memory))


class OrtValue:
    """A tensor, a sequence or an empty optional. The class methods and an `InferenceSession` make them."""

    def __init__(self, _value: Any, _type: str = "", /) -> None:
        self._value, self._type = _value, _type

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Shares the array's memory, if that is contiguous. Otherwise it holds a copy."""
        _check_device(device_type)
        array = np.asarray(array)
        if array.dtype.name not in _NUMBERS:
            raise InputError(f"an OrtValue holds floats, integers or bools, not {array.dtype}")
        return cls(np.asarray(array, array.dtype.newbyteorder("="), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, array: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits as a type of the same size, such as uint16 as bfloat16."""
        dtype, bits = _dtype_of(onnx_element_type), cls.ortvalue_from_numpy(array).numpy()
        if dtype.itemsize != bits.itemsize:
            raise InputError(f"an array of {bits.dtype} cannot be taken as {dtype}, which has another size")
        return cls(bits.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: int | DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """A tensor of zeros. `element_type` is NumPy's type, or ONNX's number for it."""
        _check_device(device_type)
        return cls(np.zeros(_sizes(shape), _dtype_of(element_type)))

    def numpy(self) -> NDArray[Any]:
        """The tensor itself, not a copy."""
        if not isinstance(self._value, np.ndarray):
            raise InputError(
                f"this OrtValue is {'a sequence' if self.has_value() else 'empty'}, not a tensor"
            )
        return self._value

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Copies in as many elements, of the same dtype."""
        target, source = self.numpy(), np.asarray(data)
        if (source.dtype.name, source.size) != (target.dtype.name, target.size):
            raise InputError(
                f"the OrtValue holds {target.size} of {target.dtype}, not {source.size} of {source.dtype}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        """The tensor's sizes."""
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Such as "tensor(float)" or "seq(tensor(int64))"."""
        return tensor_type(self._value.dtype.name) if self.is_tensor() else self._type

    def element_type(self) -> int:
        """ONNX's number for the tensor's dtype."""
        return _NUMBERS[self.numpy().dtype.name]

    def data_ptr(self) -> int:
        """The address of the tensor's first element."""
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        """Of all the tensor's elements."""
        return self.numpy().nbytes

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """False for an empty optional, and for a bound output that has not been computed."""
        return self._value is not None

    def is_tensor(self) -> bool:
        """Whether `numpy` has a result."""
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether it is a sequence, which can only be fed again."""
        return isinstance(self._value, list)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def unwrapped(value: Any) -> Any:
    return value._value if isinstance(value, OrtValue) else value


class IOBinding:
    """The inputs and outputs of calls of `InferenceSession.run_with_iobinding`.

    Bound memory is read and written in place, at each call. Memory that is bound by its address must be
    contiguous, and stay alive for as long as the binding or its outputs are used.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._feeds: dict[str, Any] = {}
        self._targets: dict[str, NDArray[Any]] = {}
        self._outputs: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Takes anything that `InferenceSession.run` does."""
        self._feeds[name] = unwrapped(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Later changes to the value's elements are seen."""
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the memory at an address. `element_type` is NumPy's type, or ONNX's number for it."""
        _check_device(device_type)
        self._feeds[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """The output is written into this tensor, which must have its dtype and shape."""
        if not isinstance(ortvalue, OrtValue):
            kind = type(ortvalue)
            raise InputError(f"ortvalue must be a lamina.OrtValue, not {kind.__module__}.{kind.__name__}")
        self._session._output_names([name])
        self._targets[name], self._outputs[name] = ortvalue.numpy(), ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Binds memory as `bind_input` does. With no `buffer_ptr`, each call makes a new array."""
        _check_device(device_type)
        if buffer_ptr is not None:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))
            return
        self._session._output_names([name])
        self._targets.pop(name, None)
        self._outputs[name] = OrtValue(None)

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last call, in the order in which they were bound."""
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies of `get_outputs`, in the form that `InferenceSession.run` returns."""
        return [copy.deepcopy(value._value) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        """Forgets the inputs."""
        self._feeds.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets the outputs."""
        self._targets.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect on the CPU."""

    synchronize_outputs = synchronize_inputs

    def _run(self, options: "RunOptions | None") -> None:
        if not self._outputs:
            raise InputError("no output is bound; call bind_output first")
        # A state may be bound as both an input and an output. It is then overwritten after the call.
        feeds = [feed for feed in self._feeds.values() if isinstance(feed, np.ndarray)]
        out = {
            name: target
            for name, target in self._targets.items()
            if not any(np.may_share_memory(target, feed) for feed in feeds)
        }
        results = self._session._compute(self._feeds, options, out)
        states = {name: target for name, target in self._targets.items() if name not in out}
        for name, target in states.items():
            found, wanted = (
                f"{array.dtype}{list(array.shape)}" for array in (target, np.asarray(results[name]))
            )
            if found != wanted or not target.flags.writeable:
                raise InputError(
                    f"the array given for output '{name}' must be a writable {wanted}; it is {found}"
                )
        for name, target in states.items():
            target[...] = results[name]
        for name in self._outputs.keys() - self._targets.keys():
            self._outputs[name] = self._session._ort_value(name, results[name])
