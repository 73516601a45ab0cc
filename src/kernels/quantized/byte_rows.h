#pragma once

// Vector loops between rows of 8-bit integers and wider numbers.

#include <cstdint>

#include "base/checked.h"

namespace lamina::kernels {

/// Adding this to a float of magnitude below 2^22 rounds it to an integer, with ties to even, and leaves that
/// integer's low bits in those of the sum.
inline constexpr float kRoundingOffset = 0x1.8p23F;

/// The scales and zero points of a row. A step is 1, or 0 if all elements share one number.
struct RowScales {
  const float* scale;
  int64_t scale_step;
  const float* zero;
  int64_t zero_step;
};

/// `saturate(round(x / scale) + zero)`, or with `x * scale`. NaN gives the lowest integer.
void quantize_bytes(const float* x, const RowScales& scales, bool multiplies, bool is_signed, std::uint8_t* y,
                    int64_t count);

/// `(x - zero) * scale`
void dequantize_bytes(const std::uint8_t* x, bool is_signed, const RowScales& scales, float* y,
                      int64_t count);

/// `x - zero`
void center_bytes(const std::uint8_t* x, bool is_signed, int zero, std::int16_t* y, int64_t count);

inline int byte_value(std::uint8_t bits, bool is_signed) { return is_signed ? (bits ^ 0x80) - 0x80 : bits; }

}  // namespace lamina::kernels
