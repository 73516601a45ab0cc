#include "kernels/math/vector_rows.h"

#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/vector_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using IntTag = hn::RebindToSigned<FloatTag>;
using ByteTag = hn::Rebind<std::uint8_t, FloatTag>;
using Mask = hn::Mask<FloatTag>;

/// Reads an input's vectors, whether it is uniform or not, without a branch.
class Source {
 public:
  HWY_INLINE Source(const Row& row, size_t index) : data_(row.input<float>(index)) {
    if (!row.is_uniform(index)) return;
    store(splat(*data_), copies_);
    data_ = copies_;
    position_mask_ = 0;
  }
  Source(const Source&) = delete;

  HWY_INLINE Floats at(int64_t i) const { return load(data_ + (i & position_mask_)); }
  HWY_INLINE Floats first(int64_t i, int64_t count) const {
    return load_first(data_ + (i & position_mask_), count);
  }

 private:
  const float* data_;
  int64_t position_mask_ = -1;
  HWY_ALIGN float copies_[kFloatLanes];
};

HWY_INLINE void put(Floats value, void* row, int64_t i) { store(value, static_cast<float*>(row) + i); }
HWY_INLINE void put_first(Floats value, void* row, int64_t i, int64_t count) {
  store_first(value, static_cast<float*>(row) + i, count);
}

HWY_INLINE void put(Mask mask, void* row, int64_t i) {
  const auto ones = hn::Neg(hn::BitCast(IntTag(), hn::VecFromMask(FloatTag(), mask)));
  hn::StoreU(hn::DemoteTo(ByteTag(), ones), ByteTag(), static_cast<std::uint8_t*>(row) + i);
}
HWY_INLINE void put_first(Mask mask, void* row, int64_t i, int64_t count) {
  std::uint8_t bytes[kFloatLanes];
  put(mask, bytes, 0);
  for (int64_t lane = 0; lane < count; ++lane) static_cast<std::uint8_t*>(row)[i + lane] = bytes[lane];
}

template <class Formula>
void unary_row(const RowKernel& /*kernel*/, const Row& row) {
  transform(row.input<float>(0), static_cast<float*>(row.output), row.count, Formula());
}

template <class Formula>
void binary_row(const RowKernel& /*kernel*/, const Row& row) {
  const Source a(row, 0);
  const Source b(row, 1);
  void* const output = row.output;
  const int64_t count = row.count;
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kFloatLanes <= count; i += kFloatLanes) put(Formula()(a.at(i), b.at(i)), output, i);
  if (const int64_t rest = count - i; rest > 0)
    put_first(Formula()(a.first(i, rest), b.first(i, rest)), output, i, rest);
}

void mul_add_row(const RowKernel& /*kernel*/, const Row& row) {
  const Source a(row, 0);
  const Source b(row, 1);
  const Source c(row, 2);
  void* const output = row.output;
  const int64_t count = row.count;
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) put(hn::MulAdd(a.at(i), b.at(i), c.at(i)), output, i);
  if (const int64_t rest = count - i; rest > 0) {
    put_first(hn::MulAdd(a.first(i, rest), b.first(i, rest), c.first(i, rest)), output, i, rest);
  }
}

HWY_INLINE Floats choose(const std::uint8_t* condition, Floats if_true, Floats if_false) {
  const auto is_false = hn::Eq(hn::PromoteTo(IntTag(), hn::LoadU(ByteTag(), condition)), hn::Zero(IntTag()));
  return hn::IfThenElse(hn::RebindMask(FloatTag(), is_false), if_false, if_true);
}

void where_row(const RowKernel& /*kernel*/, const Row& row) {
  const Source a(row, 1);
  const Source b(row, 2);
  const std::uint8_t* condition = row.input<std::uint8_t>(0);
  const bool uniform = row.is_uniform(0);
  void* const output = row.output;
  const int64_t count = row.count;
  std::uint8_t bytes[kFloatLanes];
  std::memset(bytes, *condition, sizeof bytes);
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    put(choose(uniform ? bytes : condition + i, a.at(i), b.at(i)), output, i);
  }
  if (const int64_t rest = count - i; rest > 0) {
    for (int64_t lane = 0; lane < rest && !uniform; ++lane) bytes[lane] = condition[i + lane];
    put_first(choose(bytes, a.first(i, rest), b.first(i, rest)), output, i, rest);
  }
}

HWY_INLINE Floats sign(Floats x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(0)), hn::CopySign(splat(1), x), x);
}

/// To nearest even. Highway's portable Round is wrong just below a half.
HWY_INLINE Floats nearest_integer(Floats x) {
  const Floats shifter = splat(0x1p23f);
  const Floats rounded = hn::CopySign(hn::Sub(hn::Add(hn::Abs(x), shifter), shifter), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), shifter), rounded, x);
}

/// sin(x + quarter_turns * pi / 2), for 0 or 1 quarter turns.
HWY_INLINE Floats sine(Floats x, int quarter_turns) {
  const Floats shifter = splat(12582912.0f);
  const Floats shifted = hn::MulAdd(x, splat(0.636619772f), shifter);
  const Floats n = hn::Sub(shifted, shifter);
  // pi / 2 in four parts, whose products with n are exact within the limit below.
  Floats r = hn::NegMulAdd(n, splat(0x1.92p0f), x);
  r = hn::NegMulAdd(n, splat(0x1.fb4p-12f), r);
  r = hn::NegMulAdd(n, splat(0x1.444p-24f), r);
  r = hn::NegMulAdd(n, splat(0x1.68c234p-39f), r);
  const Floats r2 = hn::Mul(r, r);
  const Floats sin_r = hn::Mul(r, polynomial(r2, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1.0f));
  const Floats cos_r = polynomial(r2, -1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1.0f);
  const auto quadrant = hn::Add(hn::BitCast(IntTag(), shifted), hn::Set(IntTag(), quarter_turns));
  const Mask odd = hn::RebindMask(FloatTag(), hn::TestBit(quadrant, hn::Set(IntTag(), 1)));
  const Mask negative = hn::RebindMask(FloatTag(), hn::TestBit(quadrant, hn::Set(IntTag(), 2)));
  const Floats magnitude = hn::IfThenElse(odd, cos_r, sin_r);
  const Floats result = hn::IfThenElse(negative, hn::Neg(magnitude), magnitude);

  constexpr float kLimit = 12000;
  if (HWY_LIKELY(hn::AllFalse(FloatTag(), hn::Gt(hn::Abs(x), splat(kLimit))))) return result;
  float arguments[kFloatLanes];
  float results[kFloatLanes];
  store(x, arguments);
  store(result, results);
  for (int64_t i = 0; i < kFloatLanes; ++i) {
    if (std::abs(arguments[i]) <= kLimit) continue;
    results[i] = quarter_turns == 0 ? std::sin(arguments[i]) : std::cos(arguments[i]);
  }
  return load(results);
}

HWY_INLINE Floats expm1(Floats x) {
  const Floats limit = splat(20);
  const detail::SplitExp split = detail::split_exp(clamp(x, hn::Neg(limit), limit));
  const Floats scale = detail::power_of_two(split.exponent);
  return hn::IfThenElse(hn::Gt(x, limit), exp(x), hn::MulAdd(split.excess, scale, hn::Sub(scale, splat(1))));
}

HWY_INLINE Floats log1p(Floats x) {
  const Floats sum = hn::Add(x, splat(1));
  // This makes up for what rounding the sum lost. It is NaN where the logarithm is infinite.
  const Floats lost = hn::Div(hn::Sub(x, hn::Sub(sum, splat(1))), sum);
  return hn::Add(log(sum), hn::IfThenZeroElse(hn::IsNaN(lost), lost));
}

HWY_INLINE Floats erfc(Floats x) {
  const Floats a = at_most(hn::Abs(x), splat(10.5f));
  const Floats t = hn::Div(splat(2), hn::Add(a, splat(2)));
  // A fit of erfc(a) * e^(a^2) / t.
  const Floats fit =
      polynomial(hn::Sub(t, splat(0.5f)), 0.00685241332f, -0.0655800241f, 0.0480385673f, 0.0968269858f,
                 -0.103134912f, -0.171980432f, 0.145751336f, 0.558942073f, 0.687160825f, 0.51079136f);
  // A rounded a^2 would spoil the tail. The square of a's first 12 bits is exact, and the rest is small.
  const Floats head = hn::And(a, hn::BitCast(FloatTag(), hn::Set(IntTag(), -4096)));
  const Floats rest =
      polynomial(hn::Mul(hn::Sub(head, a), hn::Add(head, a)), 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f);
  const Floats tail = hn::Mul(hn::Mul(hn::Mul(t, fit), rest), exp(hn::Neg(hn::Mul(head, head))));
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Sub(splat(2), tail), tail);
}

template <class Formula>
RowKernel::Function unary(Formula /*formula*/) {
  return unary_row<Formula>;
}

template <class Formula>
RowKernel::Function binary(Formula /*formula*/) {
  return binary_row<Formula>;
}

}  // namespace

RowKernel::Function select_unary(Unary op) {
#define LAMINA_ROW(formula) unary([](Floats x) HWY_ATTR { return formula; })
  switch (op) {
    case Unary::abs: return LAMINA_ROW(hn::Abs(x));
    case Unary::neg: return LAMINA_ROW(hn::Neg(x));
    case Unary::sign: return LAMINA_ROW(sign(x));
    case Unary::relu: return LAMINA_ROW(relu(x));
    case Unary::floor: return LAMINA_ROW(hn::Floor(x));
    case Unary::ceil: return LAMINA_ROW(hn::Ceil(x));
    case Unary::round: return LAMINA_ROW(nearest_integer(x));
    case Unary::square: return LAMINA_ROW(hn::Mul(x, x));
    case Unary::cube: return LAMINA_ROW(hn::Mul(hn::Mul(x, x), x));
    // Highway's portable Sqrt may be an approximation.
    case Unary::sqrt: return HWY_TARGET >= HWY_EMU128 ? nullptr : LAMINA_ROW(hn::Sqrt(x));
    case Unary::reciprocal: return LAMINA_ROW(hn::Div(splat(1), x));
    case Unary::exp: return LAMINA_ROW(exp(x));
    case Unary::log: return LAMINA_ROW(log(x));
    case Unary::erf: return LAMINA_ROW(erf(x));
    case Unary::sin: return LAMINA_ROW(sine(x, 0));
    case Unary::cos: return LAMINA_ROW(sine(x, 1));
    case Unary::expm1: return LAMINA_ROW(expm1(x));
    case Unary::log1p: return LAMINA_ROW(log1p(x));
    case Unary::erfc: return LAMINA_ROW(erfc(x));
    default: return nullptr;
  }
#undef LAMINA_ROW
}

RowKernel::Function select_binary(Binary op) {
#define LAMINA_ROW(formula) binary([](Floats a, Floats b) HWY_ATTR { return formula; })
  switch (op) {
    case Binary::add: return LAMINA_ROW(hn::Add(a, b));
    case Binary::sub: return LAMINA_ROW(hn::Sub(a, b));
    case Binary::mul: return LAMINA_ROW(hn::Mul(a, b));
    case Binary::div: return LAMINA_ROW(hn::Div(a, b));
    case Binary::prelu: return LAMINA_ROW(hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a));
    case Binary::min: return LAMINA_ROW(minimum(a, b));
    case Binary::max: return LAMINA_ROW(maximum(a, b));
    case Binary::equal: return LAMINA_ROW(hn::Eq(a, b));
    case Binary::less: return LAMINA_ROW(hn::Lt(a, b));
    case Binary::less_equal: return LAMINA_ROW(hn::Le(a, b));
    case Binary::greater: return LAMINA_ROW(hn::Gt(a, b));
    case Binary::greater_equal: return LAMINA_ROW(hn::Ge(a, b));
    default: return nullptr;
  }
#undef LAMINA_ROW
}

RowKernel::Function select_where() { return where_row; }
RowKernel::Function select_mul_add() { return mul_add_row; }

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(select_unary);
HWY_EXPORT(select_binary);
HWY_EXPORT(select_where);
HWY_EXPORT(select_mul_add);

RowKernel::Function vector_unary(Unary op) { return HWY_DYNAMIC_DISPATCH(select_unary)(op); }
RowKernel::Function vector_binary(Binary op) { return HWY_DYNAMIC_DISPATCH(select_binary)(op); }
RowKernel::Function vector_where() { return HWY_DYNAMIC_DISPATCH(select_where)(); }
RowKernel::Function vector_mul_add() { return HWY_DYNAMIC_DISPATCH(select_mul_add)(); }

}  // namespace lamina::kernels
#endif
