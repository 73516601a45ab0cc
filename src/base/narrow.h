#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace lamina {

/// The bits that an element of a narrow type takes in a file: 8, 4 or 2.
int packed_bits(DType dtype);

constexpr bool is_narrow_integer(DType dtype) {
  return dtype == DType::uint4 || dtype == DType::int4 || dtype == DType::uint2 || dtype == DType::int2;
}

/// The value of a narrow element, which a float holds exactly. The unused high bits do not matter.
float widen(DType dtype, std::uint8_t bits);

/// The attributes of ONNX's Cast.
struct Narrowing {
  enum class Power : std::uint8_t { up, down, nearest };

  /// Whether a value beyond a float8 type's range becomes its largest one, or else infinity or NaN.
  bool saturate = true;
  /// How float8_e8m0fnu rounds to a power of two. The other floats round to nearest even.
  Power power = Power::up;
};

/// The narrow element for a value. An integer type truncates it, and wraps.
std::uint8_t narrow(DType dtype, double value, Narrowing how = {});

}  // namespace lamina
