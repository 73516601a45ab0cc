#include "base/narrow.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lamina {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr int kPowerBias = 127;
constexpr std::uint8_t kPowerNaN = 0xFF;

/// A sign, an exponent and a mantissa. Codes are those of magnitudes, without the sign.
struct FloatFormat {
  int mantissa_bits;
  int bias;
  unsigned sign;
  unsigned largest;
  unsigned nan;  ///< If it is `sign`, NaN takes the place of -0.
  bool has_infinity = false;
};

FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::float8_e4m3fn: return {3, 7, 0x80, 0x7E, 0x7F};
    case DType::float8_e4m3fnuz: return {3, 8, 0x80, 0x7F, 0x80};
    case DType::float8_e5m2: return {2, 15, 0x80, 0x7B, 0x7E, true};
    case DType::float8_e5m2fnuz: return {2, 16, 0x80, 0x7F, 0x80};
    default: return {1, 1, 0x8, 0x7, 0};
  }
}

float widen_float(const FloatFormat& format, unsigned bits) {
  if (format.nan == format.sign && bits == format.nan) return kNaN;
  const unsigned code = bits & (format.sign - 1);
  const unsigned unit = 1U << format.mantissa_bits;
  const auto exponent = static_cast<int>(code / unit);
  float magnitude = std::ldexp(static_cast<float>(code % unit + (exponent > 0 ? unit : 0)),
                               std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (code > format.largest)
    magnitude =
        format.has_infinity && code == format.largest + 1 ? std::numeric_limits<float>::infinity() : kNaN;
  return (bits & format.sign) != 0 ? -magnitude : magnitude;
}

unsigned narrow_float(const FloatFormat& format, double value, bool saturate) {
  const unsigned sign = std::signbit(value) ? format.sign : 0;
  // float4 has no NaN, and the standard's reference gives a zero of the other sign.
  if (std::isnan(value)) return format.nan == 0 ? sign ^ format.sign : sign | format.nan;
  const double magnitude = std::min(std::fabs(value), 0x1p32);
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  // A mantissa that rounds up to the next power of two carries into the exponent.
  const auto steps =
      static_cast<unsigned>(std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent)));
  const unsigned code = (static_cast<unsigned>(exponent + format.bias - 1) << format.mantissa_bits) + steps;
  if (code == 0 && format.nan == format.sign) return 0;
  if (code <= format.largest) return sign | code;
  if (saturate || format.nan == 0) return sign | format.largest;
  return sign | (format.has_infinity ? format.largest + 1 : format.nan);
}

std::uint8_t narrow_power(double value, Narrowing how) {
  if (std::isnan(value)) return kPowerNaN;
  const double magnitude = std::clamp(std::fabs(value), 0x1p-200, 0x1p200);
  const int below = std::ilogb(magnitude);
  const double rest = std::ldexp(magnitude, -below);
  const bool is_up =
      how.power == Narrowing::Power::up ? rest > 1 : how.power == Narrowing::Power::nearest && rest >= 1.5;
  const int code = below + (is_up ? 1 : 0) + kPowerBias;
  const int clamped = std::clamp(code, 0, kPowerNaN - 1);
  return static_cast<std::uint8_t>(how.saturate || clamped == code ? clamped : kPowerNaN);
}

}  // namespace

int packed_bits(DType dtype) {
  if (dtype == DType::uint2 || dtype == DType::int2) return 2;
  return is_narrow_integer(dtype) || dtype == DType::float4_e2m1fn ? 4 : 8;
}

float widen(DType dtype, std::uint8_t bits) {
  if (dtype == DType::float8_e8m0fnu) return bits == kPowerNaN ? kNaN : std::ldexp(1.0F, bits - kPowerBias);
  if (!is_narrow_integer(dtype)) return widen_float(format_of(dtype), bits);
  const int count = 1 << packed_bits(dtype);
  const int code = bits % count;
  const bool is_signed = dtype == DType::int4 || dtype == DType::int2;
  return static_cast<float>(is_signed && 2 * code >= count ? code - count : code);
}

std::uint8_t narrow(DType dtype, double value, Narrowing how) {
  if (dtype == DType::float8_e8m0fnu) return narrow_power(value, how);
  if (!is_narrow_integer(dtype))
    return static_cast<std::uint8_t>(narrow_float(format_of(dtype), value, how.saturate));
  const int count = 1 << packed_bits(dtype);
  return std::isfinite(value)
             ? static_cast<std::uint8_t>(static_cast<int>(std::fmod(value, count)) & (count - 1))
             : 0;
}

}  // namespace lamina
