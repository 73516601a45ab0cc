#include "kernels/math/convert.h"

#include <bit>
#include <cmath>
#include <limits>

namespace lamina::kernels {
namespace {

/// A bool is read as a byte, because a caller's array may hold any value there.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class To, class From>
To saturate(From value) {
  using Limits = std::numeric_limits<To>;
  if (value >= static_cast<From>(Limits::max())) return Limits::max();
  if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
  return std::isnan(value) ? 0 : Limits::min();
}

/// Rounds to odd, so that a second rounding, to 16 bits, gives what a single one would.
float narrow_for_half(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<std::uint32_t>(nearest);
  if (!std::isfinite(nearest) || nearest == value || (bits & 1) != 0) return nearest;
  return std::bit_cast<float>(std::abs(nearest) > std::abs(value) ? bits - 1 : bits + 1);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To> && std::is_same_v<From, float>) {
    return To(value);
  } else if constexpr (kIsHalf<To>) {
    return To(narrow_for_half(static_cast<double>(value)));
  } else if constexpr (std::is_integral_v<From> || !std::is_integral_v<To> || std::is_same_v<To, bool>) {
    return static_cast<To>(value);
  } else if constexpr (sizeof(To) < 4) {
    return static_cast<To>(saturate<std::int32_t>(value));
  } else {
    return saturate<To>(value);
  }
}

template <class From, class To>
void convert_row(const void* from, int64_t from_step, void* to, int64_t to_step, int64_t count) {
  const auto* source = static_cast<const Stored<From>*>(from);
  auto* target = static_cast<To*>(to);
  for (int64_t i = 0; i < count; ++i) target[i * to_step] = convert<To, From>(source[i * from_step]);
}

}  // namespace

Converter converter(DType from, DType to) {
  if (from == to && is_narrow(from)) return convert_row<std::uint8_t, std::uint8_t>;
  return visit_dtype(from, [to]<class From>(From) {
    return visit_dtype(to, []<class To>(To) -> Converter { return convert_row<From, To>; });
  });
}

}  // namespace lamina::kernels
