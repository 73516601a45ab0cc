#include "runtime/descriptions.h"

#include "base/error.h"
#include "base/tensor.h"

namespace lamina::runtime {

void refuse_array(const char* name, int64_t count, bool is_null) {
  if (is_null && count > 0) fail<InputError>("{} is NULL, but should have {} items", name, count);
  fail<InputError>("{} cannot have {} items", name, count);
}

lamina_tensor as_tensor(const lamina_input& input) {
  switch (input.kind) {
    case LAMINA_TENSOR: return tensors_of(input)[0];
    case LAMINA_SCALAR: return {.dtype = input.dtype};
    case LAMINA_SCALAR_LIST: return {.dtype = input.dtype, .rank = 1, .shape = &input.count};
    case LAMINA_INT_ARRAY:
      integers_of(input);
      return {.dtype = LAMINA_INT64, .rank = 1, .shape = &input.count};
    default: fail<InputError>("an input has the kind {}, where one tensor is needed", input.kind);
  }
}

DType dtype_of(std::int32_t code) {
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype) fail<InputError>("{} is not a dtype that Lamina runs", code);
  return *dtype;
}

StorageFormat format_of(const lamina_format* format, int rank, DType dtype) {
  if (format == nullptr) return StorageFormat::named("ND", rank);
  if (format->name == nullptr) fail<InputError>("a format's `name` must not be NULL");
  return StorageFormat::named(format->name, rank,
                              format->block != 0 ? format->block : default_block(8 * size_of(dtype)),
                              format->groups != 0 ? format->groups : 1);
}

Dims strides_in(const StorageFormat& format, DimSpan shape) {
  const std::optional<AxisOrder> order = format.permutation();
  if (!order) {
    fail<UnsupportedError>(
        "calls do not run on tensors in the format {}; convert them with lamina.FromFormat and "
        "lamina.ToFormat",
        format.name());
  }
  Dims strides(shape.size());
  dense_strides(shape, *order, strides);
  return strides;
}

Tensor tensor_at(const lamina_tensor& tensor, const void* address) {
  const DType dtype = dtype_of(tensor.dtype);
  const DimSpan shape = shape_of(tensor);
  if (std::any_of(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; }))
    fail<InputError>("the shape {} has a negative dim", list_text(shape));
  byte_size(dtype, shape);
  Dims strides = strides_in(format_of(tensor.format, tensor.rank, dtype), shape);
  if (tensor.strides != nullptr) strides.assign(tensor.strides, tensor.strides + tensor.rank);
  // Every address must be a number that kernels can compute.
  int64_t reach = checked_mul(tensor.offset, tensor.offset < 0 ? -1 : 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) continue;
    reach = checked_add(reach, checked_mul(strides[axis], strides[axis] < 0 ? -shape[axis] : shape[axis]));
  }
  checked_mul(reach, size_of(dtype));
  return Tensor::borrow(dtype, to_vector(shape),
                        address != nullptr ? offset_from(address, tensor.offset * size_of(dtype)) : nullptr,
                        to_vector(strides));
}

lamina_tensor describe(const Tensor& tensor) {
  return {static_cast<std::int32_t>(tensor.dtype()), static_cast<std::int32_t>(tensor.shape().size()),
          tensor.shape().data(), tensor.strides().data()};
}

}  // namespace lamina::runtime
