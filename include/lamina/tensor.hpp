#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "lamina/error.hpp"

namespace lamina {

/// Element types, numbered as in ONNX.
enum class DType : std::uint8_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  // These are for storage: they can be moved, cast, quantised to and dequantised. An element takes a whole
  // byte and lies in its low bits, as in ml_dtypes.
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
};

/// NumPy's name for the type, such as "float32".
LAMINA_API std::string_view name_of(DType dtype);

/// An array. Copies share the elements, as NumPy's views do.
class LAMINA_API Tensor {
 public:
  /// No tensor: its dtype is `undefined`.
  Tensor() = default;

  /// Allocates uninitialised elements in row-major order.
  Tensor(DType dtype, std::vector<std::int64_t> shape);

  /// Refers to the caller's memory, which must outlive the tensor unless `owner` keeps it alive.
  /// `strides` count elements; none means row-major.
  static Tensor borrow(DType dtype, std::vector<std::int64_t> shape, const void* data,
                       std::vector<std::int64_t> strides = {}, std::shared_ptr<const void> owner = {});

  explicit operator bool() const { return dtype_ != DType::undefined; }
  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  const std::vector<std::int64_t>& strides() const { return strides_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The number of elements.
  std::int64_t size() const;
  bool is_row_major() const;

  /// The address of the first element.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  DType dtype_ = DType::undefined;
  void* data_ = nullptr;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
  std::shared_ptr<const void> owner_;
};

}  // namespace lamina
