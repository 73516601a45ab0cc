#include "base/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "base/narrow.h"

namespace lamina {
namespace {

void validate(DType dtype, DimSpan shape) {
  if (!dtype_from_code(static_cast<int64_t>(dtype))) fail<InputError>("a tensor needs a dtype");
  if (shape.size() > kMaxRank) fail<InputError>("rank {} is above the limit of {}", shape.size(), kMaxRank);
  for (const int64_t dim : shape) {
    if (dim < 0) fail<InputError>("the shape {} has a negative dim", list_text(shape));
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    if (std::fabs(value) < From{0x1p63}) return static_cast<To>(static_cast<int64_t>(value));
    return static_cast<To>(value > 0 ? INT64_MAX : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class To>
std::vector<To> read_elements(const Tensor& tensor) {
  std::vector<To> result(static_cast<size_t>(tensor.size()));
  if (is_narrow(tensor.dtype())) {
    const Tensor bytes = Tensor::borrow(DType::uint8, tensor.shape(), tensor.data(), tensor.strides());
    std::ranges::transform(read_elements<To>(bytes), result.begin(), [&](To bits) {
      return convert<To>(widen(tensor.dtype(), static_cast<std::uint8_t>(bits)));
    });
    return result;
  }
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    // A bool in a file may be any byte.
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    for (size_t index = 0; index < result.size(); ++index) {
      int64_t offset = 0;
      auto rest = static_cast<int64_t>(index);
      for (size_t axis = tensor.shape().size(); axis-- > 0 && rest > 0; rest /= tensor.shape()[axis]) {
        offset += rest % tensor.shape()[axis] * tensor.strides()[axis];
      }
      Stored element{};
      std::memcpy(&element, tensor.data<std::byte>() + offset * int64_t{sizeof(T)}, sizeof(T));
      result[index] = convert<To>(static_cast<T>(element));
    }
  });
  return result;
}

template <class From>
Tensor write_elements(DType dtype, DimSpan shape, std::span<const From> values) {
  Tensor tensor(dtype, to_vector(shape));
  LAMINA_ASSERT(tensor.size() == std::ssize(values));
  if (is_narrow(dtype)) {
    std::ranges::transform(values, tensor.data<std::uint8_t>(),
                           [&](From value) { return narrow(dtype, static_cast<double>(value)); });
    return tensor;
  }
  visit_dtype(dtype, [&]<class T>(T) {
    for (size_t index = 0; index < values.size(); ++index)
      tensor.data<T>()[index] = convert<T>(values[index]);
  });
  return tensor;
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<int64_t> shape) : dtype_(dtype), shape_(std::move(shape)) {
  validate(dtype_, shape_);
  strides_ = to_vector(row_major_strides(shape_));
  std::shared_ptr<std::byte> memory = allocate(byte_size(dtype_, shape_));
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor Tensor::borrow(DType dtype, std::vector<int64_t> shape, const void* data, std::vector<int64_t> strides,
                      std::shared_ptr<const void> owner) {
  validate(dtype, shape);
  if (strides.empty()) strides = to_vector(row_major_strides(shape));
  if (strides.size() != shape.size()) {
    fail<InputError>("the strides {} do not suit the shape {}", list_text(strides), list_text(shape));
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.data_ = const_cast<void*>(data);
  tensor.shape_ = std::move(shape);
  tensor.strides_ = std::move(strides);
  tensor.owner_ = std::move(owner);
  return tensor;
}

int64_t Tensor::size() const { return *this ? checked_product(shape_) : 0; }

bool Tensor::is_row_major() const { return lamina::is_row_major(shape_, strides_); }

int64_t byte_size(DType dtype, DimSpan shape) { return checked_mul(checked_product(shape), size_of(dtype)); }

int64_t stored_bytes(const Tensor& tensor) {
  int64_t bytes = size_of(tensor.dtype());
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    if (tensor.strides()[axis] != 0) bytes = checked_mul(bytes, tensor.shape()[axis]);
  }
  return bytes;
}

bool is_aligned(const Tensor& tensor) {
  return !tensor || reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.dtype()) == 0;
}

std::vector<int64_t> to_ints(const Tensor& tensor) { return read_elements<int64_t>(tensor); }

std::vector<double> to_doubles(const Tensor& tensor) { return read_elements<double>(tensor); }

Tensor tensor_of_ints(DType dtype, DimSpan shape, std::span<const int64_t> values) {
  return write_elements(dtype, shape, values);
}

Tensor tensor_of_doubles(DType dtype, DimSpan shape, std::span<const double> values) {
  return write_elements(dtype, shape, values);
}

Tensor int_list(DimSpan values) { return tensor_of_ints(DType::int64, Dims{std::ssize(values)}, values); }

Tensor scalar(DType dtype, double value) { return tensor_of_doubles(dtype, {}, {&value, 1}); }

}  // namespace lamina
