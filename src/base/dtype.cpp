#include "base/dtype.h"

#include <bit>
#include <cmath>

#include "base/error.h"

namespace lamina {

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return "float32";
    case DType::uint8: return "uint8";
    case DType::int8: return "int8";
    case DType::uint16: return "uint16";
    case DType::int16: return "int16";
    case DType::int32: return "int32";
    case DType::int64: return "int64";
    case DType::boolean: return "bool";
    case DType::float16: return "float16";
    case DType::float64: return "float64";
    case DType::uint32: return "uint32";
    case DType::uint64: return "uint64";
    case DType::bfloat16: return "bfloat16";
    case DType::float8_e4m3fn: return "float8_e4m3fn";
    case DType::float8_e4m3fnuz: return "float8_e4m3fnuz";
    case DType::float8_e5m2: return "float8_e5m2";
    case DType::float8_e5m2fnuz: return "float8_e5m2fnuz";
    case DType::uint4: return "uint4";
    case DType::int4: return "int4";
    case DType::float4_e2m1fn: return "float4_e2m1fn";
    case DType::float8_e8m0fnu: return "float8_e8m0fnu";
    case DType::uint2: return "uint2";
    case DType::int2: return "int2";
    default: return "undefined";
  }
}

void refuse_arithmetic(DType narrow) {
  fail<UnsupportedError>("{} is a storage type: cast or dequantise it before computing with it",
                         name_of(narrow));
}

std::optional<DType> dtype_from_code(std::int64_t code) {
  if (code <= 0 || code > UINT8_MAX) return std::nullopt;
  const auto dtype = static_cast<DType>(code);
  if (name_of(dtype) == "undefined") return std::nullopt;
  return dtype;
}

Float16::Float16(float value) {
  const float magnitude = std::fabs(value);
  std::uint32_t result = 0;
  if (std::isnan(value)) {
    result = 0x7E00;
  } else if (magnitude >= 65520.0F) {
    result = 0x7C00;
  } else if (magnitude < 0x1p-14F) {
    result = static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    const std::uint32_t rebiased = std::bit_cast<std::uint32_t>(magnitude) - ((127U - 15U) << 23);
    result = (rebiased + 0xFFF + ((rebiased >> 13) & 1)) >> 13;
  }
  bits = static_cast<std::uint16_t>(result | (std::signbit(value) ? 0x8000 : 0));
}

Float16::operator float() const {
  const std::uint32_t rest = bits & 0x7FFFU;
  float magnitude = 0;
  if (rest < 0x400) {
    magnitude = static_cast<float>(rest) * 0x1p-24F;
  } else {
    const std::uint32_t bias = rest >= 0x7C00 ? 255 - 31 : 127 - 15;
    magnitude = std::bit_cast<float>((rest << 13) + (bias << 23));
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = std::isnan(value) ? wide | 0x400000 : wide + 0x7FFF + ((wide >> 16) & 1);
  bits = static_cast<std::uint16_t>(rounded >> 16);
}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace lamina
