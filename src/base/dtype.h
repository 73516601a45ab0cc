#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "lamina/tensor.hpp"

namespace lamina {

/// A float8, 4-bit or 2-bit type, which has no arithmetic. It counts as neither a float nor an integer.
constexpr bool is_narrow(DType dtype) { return dtype >= DType::float8_e4m3fn && dtype <= DType::int2; }

/// Bytes an element; 0 for `undefined`.
constexpr std::int64_t size_of(DType dtype) {
  if (is_narrow(dtype)) return 1;
  switch (dtype) {
    case DType::undefined: return 0;
    case DType::uint8:
    case DType::int8:
    case DType::boolean: return 1;
    case DType::uint16:
    case DType::int16:
    case DType::float16:
    case DType::bfloat16: return 2;
    case DType::float32:
    case DType::int32:
    case DType::uint32: return 4;
    default: return 8;
  }
}

constexpr bool is_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::float16 ||
         dtype == DType::bfloat16;
}

constexpr bool is_integer(DType dtype) {
  return dtype != DType::undefined && dtype != DType::boolean && !is_float(dtype) && !is_narrow(dtype);
}

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// The type with ONNX's number `code`, if Lamina has it.
std::optional<DType> dtype_from_code(std::int64_t code);

/// The two 16-bit floats, as storage. Conversion from float rounds to nearest even.
struct Float16 {
  std::uint16_t bits = 0;
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

struct BFloat16 {
  std::uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

[[noreturn]] void refuse_arithmetic(DType narrow);

/// Calls `visitor(T{})` with the C++ type of a defined dtype. Throws UnsupportedError for a narrow one.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  if (is_narrow(dtype)) refuse_arithmetic(dtype);
  switch (dtype) {
    case DType::uint8: return visitor(std::uint8_t{});
    case DType::int8: return visitor(std::int8_t{});
    case DType::uint16: return visitor(std::uint16_t{});
    case DType::int16: return visitor(std::int16_t{});
    case DType::uint32: return visitor(std::uint32_t{});
    case DType::int32: return visitor(std::int32_t{});
    case DType::uint64: return visitor(std::uint64_t{});
    case DType::int64: return visitor(std::int64_t{});
    case DType::boolean: return visitor(bool{});
    case DType::float16: return visitor(Float16{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float64: return visitor(double{});
    default: return visitor(float{});
  }
}

}  // namespace lamina
