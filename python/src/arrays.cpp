#include "arrays.h"

#include <nanobind/ndarray.h>

#include <string_view>

namespace nb = nanobind;

namespace lamina::python {
namespace {

using Kind = nb::dlpack::dtype_code;

struct ElementType {
  DType dtype;
  Kind kind;
  std::uint8_t bytes;
};

constexpr ElementType kElementTypes[] = {
    {DType::float32, Kind::Float, 4}, {DType::int64, Kind::Int, 8},     {DType::int32, Kind::Int, 4},
    {DType::boolean, Kind::Bool, 1},  {DType::float16, Kind::Float, 2}, {DType::float64, Kind::Float, 8},
    {DType::int8, Kind::Int, 1},      {DType::int16, Kind::Int, 2},     {DType::uint8, Kind::UInt, 1},
    {DType::uint16, Kind::UInt, 2},   {DType::uint32, Kind::UInt, 4},   {DType::uint64, Kind::UInt, 8},
};

/// The types that NumPy has only through the package ml_dtypes cross as their bits.
DType carrier_of(DType dtype) {
  if (dtype == DType::bfloat16) return DType::uint16;
  return dtype >= DType::float8_e4m3fn ? DType::uint8 : dtype;
}

/// Our names for those types are the names in ml_dtypes.
DType dtype_named(const nb::str& name) {
  for (auto code = static_cast<int>(DType::bfloat16); code <= static_cast<int>(DType::int2); ++code) {
    if (name_of(static_cast<DType>(code)) == name.c_str()) return static_cast<DType>(code);
  }
  return DType::undefined;
}

/// The `struct` module's letters for a kind of element.
std::string_view letters_of(Kind kind) {
  switch (kind) {
    case Kind::Float: return "efd";
    case Kind::Int: return "bhilq";
    case Kind::UInt: return "BHILQ";
    default: return "?";
  }
}

DType dtype_of(const Py_buffer& buffer) {
  std::string_view format = buffer.format != nullptr ? buffer.format : "B";
  if (format.starts_with('<') || format.starts_with('=') || format.starts_with('@')) format.remove_prefix(1);
  if (format.size() != 1) return DType::undefined;
  for (const ElementType& type : kElementTypes) {
    if (type.bytes == buffer.itemsize && letters_of(type.kind).find(format[0]) != std::string_view::npos) {
      return type.dtype;
    }
  }
  return DType::undefined;
}

DType dtype_of(nb::dlpack::dtype element) {
  if (element.lanes != 1) return DType::undefined;
  for (const ElementType& type : kElementTypes) {
    if (static_cast<std::uint8_t>(type.kind) == element.code && 8 * type.bytes == element.bits)
      return type.dtype;
  }
  // The numbers are those of DLDataTypeCode in dlpack.h.
  if (element.code == 4 && element.bits == 16) return DType::bfloat16;
  if (element.bits != 8) return DType::undefined;
  switch (element.code) {
    case 10: return DType::float8_e4m3fn;
    case 11: return DType::float8_e4m3fnuz;
    case 12: return DType::float8_e5m2;
    case 13: return DType::float8_e5m2fnuz;
    default: return DType::undefined;
  }
}

/// The tensor owns a share of the array. It is empty if the array cannot be read in place.
Tensor borrow_dlpack(const std::string& name, nb::handle object) {
  nb::ndarray<nb::ro> array;
  if (!nb::hasattr(object, "__dlpack__")) return {};
  // PyTorch can leave a negation for later, and DLPack then hands over the elements without it.
  if (nb::hasattr(object, "is_neg") && nb::cast<bool>(object.attr("is_neg")()))
    return borrow_dlpack(name, object.attr("resolve_neg")());
  if (!nb::try_cast(object, array, false)) return {};
  // Pinned memory is the host's too.
  if (array.device_type() != nb::device::cpu::value && array.device_type() != nb::device::cuda_host::value)
    throw InputError("input '" + name + "' is on another device; move it to the CPU");
  const DType dtype = dtype_of(array.dtype());
  if (dtype == DType::undefined || reinterpret_cast<std::uintptr_t>(array.data()) % array.itemsize() != 0)
    return {};
  return Tensor::borrow(dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data(),
                        {array.stride_ptr(), array.stride_ptr() + array.ndim()},
                        std::make_shared<nb::ndarray<nb::ro>>(array));
}

nb::object conversion(const char* name) { return nb::module_::import_("lamina._arrays").attr(name); }

}  // namespace

BorrowedArrays::~BorrowedArrays() {
  for (Py_buffer& buffer : buffers_) PyBuffer_Release(&buffer);
}

Tensor BorrowedArrays::borrow_buffer(nb::handle array, DType as) {
  Py_buffer& buffer = buffers_.emplace_front();
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    buffers_.pop_front();
    return {};
  }
  const DType dtype = as != DType::undefined ? as : dtype_of(buffer);
  if (dtype == DType::undefined) return {};
  if (buffer.len > 0 && reinterpret_cast<std::uintptr_t>(buffer.buf) % buffer.itemsize != 0) return {};
  std::vector<std::int64_t> shape(buffer.shape, buffer.shape + buffer.ndim);
  std::vector<std::int64_t> strides;
  if (buffer.len > 0 && PyBuffer_IsContiguous(&buffer, 'C') == 0) {
    for (int axis = 0; axis < buffer.ndim; ++axis) {
      if (shape[axis] > 1 && buffer.strides[axis] % buffer.itemsize != 0) return {};
      strides.push_back(buffer.strides[axis] / buffer.itemsize);
    }
  }
  return Tensor::borrow(dtype, std::move(shape), buffer.buf, std::move(strides));
}

Tensor BorrowedArrays::borrow(const std::string& name, nb::handle array, DType wanted) {
  if (Tensor tensor = borrow_buffer(array)) return tensor;
  if (Tensor tensor = borrow_dlpack(name, array)) return tensor;
  const nb::object converted =
      conversion("to_native")(name.c_str(), array, std::string(name_of(wanted)).c_str());
  const nb::object native = converted[0];
  Tensor tensor = borrow_buffer(native, dtype_named(nb::cast<nb::str>(converted[1])));
  if (!tensor) throw InputError("input '" + name + "' is not an array of numbers");
  return tensor;
}

Tensor BorrowedArrays::borrow_target(const std::string& name, nb::handle array) {
  const nb::object checked = conversion("to_target")(name.c_str(), array);
  const nb::object view = checked[0];
  Tensor tensor = borrow_buffer(view, dtype_named(nb::cast<nb::str>(checked[1])));
  if (!tensor) throw InputError("the array given for output '" + name + "' must hold aligned numbers");
  return tensor;
}

nb::object to_str(std::string_view bytes) {
  PyObject* decoded = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::object to_numpy(const Tensor& tensor) {
  if (!tensor) return nb::none();
  const DType carrier = carrier_of(tensor.dtype());
  nb::dlpack::dtype element;
  for (const ElementType& type : kElementTypes) {
    if (type.dtype != carrier) continue;
    element = {static_cast<std::uint8_t>(type.kind), static_cast<std::uint8_t>(8 * type.bytes), 1};
    break;
  }
  using Owner = std::shared_ptr<const void>;
  const nb::capsule owner(new Owner(tensor.owner()),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  // Dims are never negative, and a signed type may be read as its unsigned twin.
  const auto* shape = reinterpret_cast<const std::uint64_t*>(tensor.shape().data());
  nb::object array = nb::cast(nb::ndarray<nb::numpy>(tensor.data(), tensor.shape().size(), shape, owner,
                                                     tensor.strides().data(), element));
  if (carrier == tensor.dtype()) return array;
  return conversion("view_as")(array, std::string(name_of(tensor.dtype())).c_str());
}

}  // namespace lamina::python
