#pragma once

#include <algorithm>

#include "symbolic/polynomial.h"

namespace lamina::sym {

/// Bounds on an expression as it stands, under the present facts.
Range bounds(Expr expr);
Range bounds(const Polynomial& sum);
/// `bounds(sum).min`, for half the work.
int64_t lower_bound(const Polynomial& sum);
/// Whether `a <= b` can be shown. Never throws Overflow.
bool never_above(Expr a, Expr b);

inline bool is_single(Range range) {
  return range.min == range.max && range.min != Range::kNoMin && range.max != Range::kNoMax;
}
inline bool contains(Range range, int64_t value) { return range.min <= value && value <= range.max; }
inline Range intersect(Range a, Range b) { return {std::max(a.min, b.min), std::min(a.max, b.max)}; }
inline Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

/// Interval arithmetic, which saturates.
Range operator+(Range a, Range b);
Range operator*(Range a, Range b);
inline Range exactly(int64_t value) { return {value, value}; }

}  // namespace lamina::sym
