#pragma once

#include <array>

#include "base/checked.h"
#include "base/dtype.h"
#include "kernels/activation.h"

namespace lamina::kernels {

inline constexpr size_t kMaxRowInputs = 3;

/// Contiguous operands of one length, which is at least 1. The output may be one of the inputs.
struct Row {
  std::array<const void*, kMaxRowInputs> inputs{};
  /// A bit an input: it is one element, which stands for all. Never set for a kernel of one input.
  std::uint32_t uniform = 0;
  void* output = nullptr;
  int64_t count = 0;

  bool is_uniform(size_t index) const { return ((uniform >> index) & 1) != 0; }
  template <class T>
  const T* input(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T>
  T element(size_t index, int64_t position) const {
    return input<T>(index)[is_uniform(index) ? 0 : position];
  }
};

/// An elementwise function of rows. An element's bits do not depend on its place in the row.
///
/// Kernels exist for few dtypes (see `computed_as`); `map_elements` converts the operands to and from them.
struct RowKernel {
  using Function = void (*)(const RowKernel& kernel, const Row& row);

  Function function = nullptr;
  std::array<DType, kMaxRowInputs> inputs{};
  DType output = DType::undefined;
  float cycles = 1;  ///< Roughly, for an element.
  Activation activation;

  void operator()(const Row& row) const { function(*this, row); }
};

enum class Unary : std::uint8_t {
  // For all numbers.
  abs,
  neg,
  sign,
  relu,
  // For integers and bool.
  bitwise_not,
  logical_not,
  // In floating point.
  floor,
  ceil,
  round,
  square,
  cube,
  sqrt,
  reciprocal,
  exp,
  log,
  erf,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  expm1,
  log1p,
  erfc,
  lgamma,
  // From floating point to bool.
  is_nan,
  is_inf,
  is_positive_inf,
  is_negative_inf,
  never,
};

enum class Binary : std::uint8_t {
  add,
  sub,
  mul,
  div,   ///< Integers truncate, and throw InputError for a divisor of 0.
  mod,   ///< Has the divisor's sign.
  fmod,  ///< Has the dividend's sign.
  pow,
  prelu,
  min,
  max,
  atan2,  ///< Only for floats.
  // For integers and bool.
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  shift_left,
  shift_right,
  floor_div,
  // To bool.
  equal,
  less,
  less_equal,
  greater,
  greater_equal,
};

constexpr bool gives_bool(Unary op) { return op >= Unary::is_nan; }
constexpr bool gives_bool(Binary op) { return op >= Binary::equal; }

// Each takes the dtype of the operands, and picks the code for this CPU. Integer overflow wraps.
RowKernel unary_kernel(Unary op, DType dtype);
RowKernel binary_kernel(Binary op, DType dtype);
RowKernel activation_kernel(const Activation& activation, DType dtype);
/// `a * b + c`, in floating point.
RowKernel mul_add_kernel(DType dtype);
RowKernel cast_kernel(DType from, DType to);
/// Its inputs are a condition, the value if true, and the value if false.
RowKernel where_kernel(DType dtype);

}  // namespace lamina::kernels
