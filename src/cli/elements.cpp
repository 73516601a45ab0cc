#include "cli/elements.h"

#include <bit>
#include <cmath>

namespace lamina::cli {
namespace {

// A float16's bits, moved to their places in a float32, are the same number times 2**-112.
constexpr float kFloat16Scale = 0x1p112F;

double from_float16(std::uint32_t bits) {
  double magnitude = std::bit_cast<float>((bits & 0x7fffU) << 13) * kFloat16Scale;
  if ((bits & 0x7c00U) == 0x7c00U) magnitude = (bits & 0x3ffU) != 0 ? NAN : INFINITY;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

std::uint16_t to_float16(float value) {
  return (std::bit_cast<std::uint32_t>(std::fabs(value) / kFloat16Scale) >> 13) | (value < 0 ? 0x8000U : 0);
}

/// Calls `visitor` with the typed address of the elements; for a 16-bit float, of their bits.
template <class Visitor>
auto visit_elements(const Tensor& tensor, const Visitor& visitor) {
  switch (tensor.dtype()) {
    case DType::float32: return visitor(tensor.data<float>());
    case DType::float64: return visitor(tensor.data<double>());
    case DType::int8: return visitor(tensor.data<std::int8_t>());
    case DType::int16: return visitor(tensor.data<std::int16_t>());
    case DType::int32: return visitor(tensor.data<std::int32_t>());
    case DType::int64: return visitor(tensor.data<std::int64_t>());
    case DType::uint16:
    case DType::float16:
    case DType::bfloat16: return visitor(tensor.data<std::uint16_t>());
    case DType::uint32: return visitor(tensor.data<std::uint32_t>());
    case DType::uint64: return visitor(tensor.data<std::uint64_t>());
    default: return visitor(tensor.data<std::uint8_t>());
  }
}

}  // namespace

double element(const Tensor& tensor, std::int64_t index) {
  const double stored =
      visit_elements(tensor, [&](const auto* data) { return static_cast<double>(data[index]); });
  if (tensor.dtype() == DType::float16) return from_float16(static_cast<std::uint32_t>(stored));
  if (tensor.dtype() == DType::bfloat16)
    return std::bit_cast<float>(static_cast<std::uint32_t>(stored) << 16);
  return stored;
}

void set_element(const Tensor& tensor, std::int64_t index, double value) {
  if (tensor.dtype() == DType::float16) value = to_float16(static_cast<float>(value));
  if (tensor.dtype() == DType::bfloat16)
    value = std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16;
  visit_elements(tensor, [&]<class T>(T* data) { data[index] = static_cast<T>(value); });
}

bool holds_floats(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::float16 ||
         dtype == DType::bfloat16;
}

}  // namespace lamina::cli
