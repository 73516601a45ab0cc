#pragma once

#include <cstdint>
#include <span>

#include "lamina/error.hpp"

namespace lamina {

using std::int64_t;
using std::size_t;

/// A size left the range of int64.
class Overflow : public InputError {
 public:
  Overflow() : InputError("a size does not fit in 64 bits") {}
};

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) throw Overflow();
  return result;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw Overflow();
  return result;
}

/// The number of elements of a shape. An empty tensor's other dims must still have a valid product,
/// because its strides are made of them.
inline int64_t checked_product(std::span<const int64_t> dims) {
  int64_t product = 1;
  bool empty = false;
  for (const int64_t dim : dims) {
    empty |= dim == 0;
    if (dim != 0) product = checked_mul(product, dim);
  }
  return empty ? 0 : product;
}

/// Python's `a // b`.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - ((a % b != 0 && (a < 0) != (b < 0)) ? 1 : 0);
}

/// Python's `a % b`.
constexpr int64_t floor_mod(int64_t a, int64_t b) {
  return a % b + ((a % b != 0 && (a < 0) != (b < 0)) ? b : 0);
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a, b) + (a % b != 0 ? 1 : 0); }

inline int64_t round_up(int64_t value, int64_t multiple) {
  return checked_mul(ceil_div(value, multiple), multiple);
}

}  // namespace lamina
