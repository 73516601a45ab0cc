// Chooses row kernels, and holds the scalar ones.

#include "kernels/math/row_kernel.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "kernels/layout/element_size.h"
#include "kernels/math/casts.h"
#include "kernels/math/convert.h"
#include "kernels/math/vector_rows.h"

namespace lamina::kernels {
namespace {

using std::uint64_t;
using Function = RowKernel::Function;

constexpr float kVectorCycles = 0.25f;
constexpr float kVectorFunctionCycles = 1.5f;
constexpr float kScalarCycles = 2;
constexpr float kLibraryCycles = 30;

/// Integer arithmetic is done on these, where overflow wraps.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value);
  } else {
    return value;
  }
}

template <class T>
bool is_negative(T value) {
  if constexpr (std::is_signed_v<T>) return value < 0;
  return false;
}

template <class T>
bool is_minus_one(T value) {
  return is_negative(value) && value == static_cast<T>(-1);
}

template <class T>
void check_divisor(T divisor) {
  if (divisor == 0) fail<InputError>("an integer is divided by zero");
}

template <class T>
T divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    check_divisor(b);
    if (is_minus_one(b)) return static_cast<T>(-wrapping(a));
  }
  return a / b;
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    check_divisor(b);
    return is_minus_one(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T floored_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  return remainder != 0 && is_negative(remainder) != is_negative(b) ? remainder + b : remainder;
}

template <class T>
T floored_quotient(T a, T b) {
  return divide(a, b) - (truncated_remainder(a, b) != 0 && is_negative(a) != is_negative(b) ? 1 : 0);
}

/// std::lgamma writes to a global, on which threads would race.
double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    // Only the powers of 1 and -1 survive a negative exponent, and they repeat with period 2.
    if (is_negative(exponent)) return power<T>(divide<T>(1, base), 2 - (exponent & 1));
    uint64_t result = 1;
    for (uint64_t factor = wrapping(base); exponent != 0; exponent /= 2, factor *= factor) {
      if ((exponent & 1) != 0) result *= factor;
    }
    return static_cast<T>(result);
  } else {
    return std::pow(base, exponent);
  }
}

template <class T, class Result, class Formula>
Function unary(Formula /*formula*/) {
  return [](const RowKernel& /*kernel*/, const Row& row) {
    const T* input = row.input<T>(0);
    auto* output = static_cast<Result*>(row.output);
    for (int64_t i = 0, count = row.count; i < count; ++i)
      output[i] = static_cast<Result>(Formula()(input[i]));
  };
}

template <class T, class Result, class Formula>
Function binary(Formula /*formula*/) {
  return [](const RowKernel& /*kernel*/, const Row& operands) {
    const Row row = operands;  // A copy, which the output cannot alias.
    auto* output = static_cast<Result*>(row.output);
    for (int64_t i = 0; i < row.count; ++i) {
      output[i] = static_cast<Result>(Formula()(row.element<T>(0, i), row.element<T>(1, i)));
    }
  };
}

#define LAMINA_ROW(formula) unary<T, T>([](T x) { return formula; })
#define LAMINA_TEST(formula) unary<T, bool>([]([[maybe_unused]] T x) { return formula; })

template <class T>
Function floating_unary(Unary op) {
  switch (op) {
    case Unary::floor: return LAMINA_ROW(std::floor(x));
    case Unary::ceil: return LAMINA_ROW(std::ceil(x));
    case Unary::round: return LAMINA_ROW(std::nearbyint(x));
    case Unary::square: return LAMINA_ROW(x * x);
    case Unary::cube: return LAMINA_ROW(x * x * x);
    case Unary::sqrt: return LAMINA_ROW(std::sqrt(x));
    case Unary::reciprocal: return LAMINA_ROW(1 / x);
    case Unary::exp: return LAMINA_ROW(std::exp(x));
    case Unary::log: return LAMINA_ROW(std::log(x));
    case Unary::erf: return LAMINA_ROW(std::erf(x));
    case Unary::sin: return LAMINA_ROW(std::sin(x));
    case Unary::cos: return LAMINA_ROW(std::cos(x));
    case Unary::tan: return LAMINA_ROW(std::tan(x));
    case Unary::asin: return LAMINA_ROW(std::asin(x));
    case Unary::acos: return LAMINA_ROW(std::acos(x));
    case Unary::atan: return LAMINA_ROW(std::atan(x));
    case Unary::sinh: return LAMINA_ROW(std::sinh(x));
    case Unary::cosh: return LAMINA_ROW(std::cosh(x));
    case Unary::asinh: return LAMINA_ROW(std::asinh(x));
    case Unary::acosh: return LAMINA_ROW(std::acosh(x));
    case Unary::atanh: return LAMINA_ROW(std::atanh(x));
    case Unary::expm1: return LAMINA_ROW(std::expm1(x));
    case Unary::log1p: return LAMINA_ROW(std::log1p(x));
    case Unary::erfc: return LAMINA_ROW(std::erfc(x));
    case Unary::lgamma: return LAMINA_ROW(log_gamma(x));
    case Unary::is_nan: return LAMINA_TEST(std::isnan(x));
    case Unary::is_inf: return LAMINA_TEST(std::isinf(x));
    case Unary::is_positive_inf: return LAMINA_TEST(std::isinf(x) && x > 0);
    case Unary::is_negative_inf: return LAMINA_TEST(std::isinf(x) && x < 0);
    case Unary::never: return LAMINA_TEST(false);
    case Unary::abs: return LAMINA_ROW(std::abs(x));
    default: return nullptr;
  }
}

template <class T>
Function scalar_unary(Unary op) {
  switch (op) {
    case Unary::neg: return LAMINA_ROW(-wrapping(x));
    case Unary::sign: return LAMINA_ROW(x > 0 ? T{1} : (is_negative(x) ? static_cast<T>(-1) : x));
    case Unary::relu: return LAMINA_ROW(is_negative(x) ? T{0} : x);
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    switch (op) {
      case Unary::abs: return LAMINA_ROW(is_negative(x) ? -wrapping(x) : wrapping(x));
      case Unary::bitwise_not: return LAMINA_ROW(~x);
      default: return nullptr;
    }
  } else {
    return floating_unary<T>(op);
  }
}

#undef LAMINA_ROW
#undef LAMINA_TEST
#define LAMINA_ROW(formula) binary<T, T>([](T a, T b) { return formula; })
#define LAMINA_TEST(formula) binary<T, bool>([](T a, T b) { return formula; })

/// What float32 has no vector form of.
template <class T>
Function slow_binary(Binary op) {
  switch (op) {
    case Binary::mod: return LAMINA_ROW(floored_remainder(a, b));
    case Binary::fmod: return LAMINA_ROW(truncated_remainder(a, b));
    case Binary::pow: return LAMINA_ROW(power(a, b));
    case Binary::atan2: return LAMINA_ROW(std::atan2(a, b));
    default: return nullptr;
  }
}

template <class T>
Function integer_binary(Binary op) {
  switch (op) {
    case Binary::bitwise_and: return LAMINA_ROW(a & b);
    case Binary::bitwise_or: return LAMINA_ROW(a | b);
    case Binary::bitwise_xor: return LAMINA_ROW(a ^ b);
    case Binary::shift_left: return LAMINA_ROW(wrapping(b) < 64 ? wrapping(a) << b : 0);
    case Binary::shift_right: return LAMINA_ROW(wrapping(b) < 64 ? a >> b : a >> 63 >> 1);
    case Binary::floor_div: return LAMINA_ROW(floored_quotient(a, b));
    default: return nullptr;
  }
}

template <class T>
Function scalar_binary(Binary op) {
  switch (op) {
    case Binary::add: return LAMINA_ROW(wrapping(a) + wrapping(b));
    case Binary::sub: return LAMINA_ROW(wrapping(a) - wrapping(b));
    case Binary::mul: return LAMINA_ROW(wrapping(a) * wrapping(b));
    case Binary::div: return LAMINA_ROW(divide(a, b));
    case Binary::prelu: return LAMINA_ROW(is_negative(a) ? wrapping(a) * wrapping(b) : wrapping(a));
    case Binary::min: return LAMINA_ROW(std::isnan(b) ? b : std::min(a, b));
    case Binary::max: return LAMINA_ROW(std::isnan(b) ? b : std::max(a, b));
    case Binary::equal: return LAMINA_TEST(a == b);
    case Binary::less: return LAMINA_TEST(a < b);
    case Binary::less_equal: return LAMINA_TEST(a <= b);
    case Binary::greater: return LAMINA_TEST(a > b);
    case Binary::greater_equal: return LAMINA_TEST(a >= b);
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    if (const Function function = integer_binary<T>(op)) return function;
  }
  return slow_binary<T>(op);
}

#undef LAMINA_ROW
#undef LAMINA_TEST

/// Masks can be large, so these work on the bytes themselves.
Function logical_binary(Binary op) {
  using Byte = std::uint8_t;
  switch (op) {
    case Binary::bitwise_and: return binary<Byte, bool>([](Byte a, Byte b) { return std::min(a, b) != 0; });
    case Binary::bitwise_or: return binary<Byte, bool>([](Byte a, Byte b) { return (a | b) != 0; });
    default: return nullptr;
  }
}

template <class T>
void where_row(const RowKernel& /*kernel*/, const Row& operands) {
  const Row row = operands;
  for (int64_t i = 0; i < row.count; ++i) {
    const T if_true = row.element<T>(1, i);
    const T if_false = row.element<T>(2, i);
    static_cast<T*>(row.output)[i] = row.element<std::uint8_t>(0, i) != 0 ? if_true : if_false;
  }
}

void cast_row(const RowKernel& kernel, const Row& row) {
  if (kernel.inputs[0] == kernel.output) {
    std::memmove(row.output, row.inputs[0], static_cast<size_t>(row.count * size_of(kernel.output)));
  } else {
    converter(kernel.inputs[0], kernel.output)(row.inputs[0], 1, row.output, 1, row.count);
  }
}

void activate_floats(const RowKernel& kernel, const Row& row) {
  activate(kernel.activation, row.input<float>(0), static_cast<float*>(row.output), row.count);
}

void activate_doubles(const RowKernel& kernel, const Row& row) {
  for (int64_t i = 0; i < row.count; ++i) {
    static_cast<double*>(row.output)[i] = activate(kernel.activation, row.input<double>(0)[i]);
  }
}

void mul_add_doubles(const RowKernel& /*kernel*/, const Row& row) {
  for (int64_t i = 0; i < row.count; ++i) {
    static_cast<double*>(row.output)[i] =
        row.element<double>(0, i) * row.element<double>(1, i) + row.element<double>(2, i);
  }
}

DType computed_as_float(DType dtype) { return is_float(dtype) ? computed_as(dtype) : DType::float64; }

}  // namespace

RowKernel unary_kernel(Unary op, DType dtype) {
  if (op == Unary::logical_not) {
    return {
        unary<std::uint8_t, bool>([](std::uint8_t x) { return x == 0; }), {DType::boolean}, DType::boolean};
  }
  const DType type = op >= Unary::floor ? computed_as_float(dtype) : computed_as(dtype);
  const bool is_function = op >= Unary::exp && !gives_bool(op);
  RowKernel kernel{nullptr, {type}, gives_bool(op) ? DType::boolean : type};
  kernel.cycles = is_function ? kLibraryCycles : kScalarCycles;
  if (type == DType::float32) {
    kernel.function = vector_unary(op);
    if (kernel.function != nullptr) {
      kernel.cycles = is_function ? kVectorFunctionCycles : kVectorCycles;
    } else {
      kernel.function = floating_unary<float>(op);
    }
  } else if (type == DType::float64) {
    kernel.function = scalar_unary<double>(op);
  } else {
    kernel.function = type == DType::int64 ? scalar_unary<int64_t>(op) : scalar_unary<uint64_t>(op);
  }
  LAMINA_ASSERT(kernel.function != nullptr);
  return kernel;
}

RowKernel binary_kernel(Binary op, DType dtype) {
  if (dtype == DType::boolean && logical_binary(op) != nullptr)
    return {logical_binary(op), {dtype, dtype}, dtype};
  const DType type = computed_as(dtype);
  RowKernel kernel{nullptr, {type, type}, gives_bool(op) ? DType::boolean : type, kScalarCycles};
  if (type == DType::float32) {
    kernel.function = vector_binary(op);
    kernel.cycles = kernel.function != nullptr ? kVectorCycles : kLibraryCycles;
    if (kernel.function == nullptr) kernel.function = slow_binary<float>(op);
  } else if (type == DType::float64) {
    kernel.function = scalar_binary<double>(op);
  } else {
    kernel.function = type == DType::int64 ? scalar_binary<int64_t>(op) : scalar_binary<uint64_t>(op);
  }
  LAMINA_ASSERT(kernel.function != nullptr);
  return kernel;
}

RowKernel activation_kernel(const Activation& activation, DType dtype) {
  const DType type = computed_as_float(dtype);
  if (type == DType::float64) return {activate_doubles, {type}, type, kLibraryCycles, activation};
  const bool is_simple = activation.kind <= Activation::Kind::leaky_relu;
  return {activate_floats, {type}, type, is_simple ? kVectorCycles : kVectorFunctionCycles, activation};
}

RowKernel mul_add_kernel(DType dtype) {
  const DType type = computed_as_float(dtype);
  if (type == DType::float64) return {mul_add_doubles, {type, type, type}, type, kScalarCycles};
  return {vector_mul_add(), {type, type, type}, type, kVectorCycles};
}

RowKernel cast_kernel(DType from, DType to) {
  const Function vector = vector_cast(from, to);
  return vector != nullptr ? RowKernel{vector, {from}, to, 2 * kVectorCycles}
                           : RowKernel{cast_row, {from}, to};
}

RowKernel where_kernel(DType dtype) {
  RowKernel kernel{nullptr, {DType::boolean, dtype, dtype}, dtype, kScalarCycles};
  if (dtype == DType::float32) {
    kernel.function = vector_where();
    kernel.cycles = kVectorCycles;
  } else {
    visit_size(dtype, [&]<class T>(T) { kernel.function = where_row<T>; });
  }
  return kernel;
}

}  // namespace lamina::kernels
