#pragma once

#include <cstddef>

#include "base/checked.h"
#include "base/dtype.h"

namespace lamina::kernels {

/// Copies `count` elements, converting them. Steps count elements.
using Converter = void (*)(const void* from, int64_t from_step, void* to, int64_t to_step, int64_t count);

/// Converts as ONNX's Cast does: integers wrap, and floats round to nearest or, to an integer, towards zero.
/// Where ONNX defines nothing, NaN gives 0 and a float that is too large the nearest 32- or 64-bit integer.
Converter converter(DType from, DType to);

/// The dtype in which arithmetic on `dtype` is done: float32, float64, int64 or uint64.
constexpr DType computed_as(DType dtype) {
  switch (dtype) {
    case DType::float64: return dtype;
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64: return DType::int64;
    default: return is_float(dtype) ? DType::float32 : DType::uint64;
  }
}

template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>     ? DType::float32
                                  : std::is_same_v<T, double>  ? DType::float64
                                  : std::is_same_v<T, int64_t> ? DType::int64
                                                               : DType::uint64;

}  // namespace lamina::kernels
