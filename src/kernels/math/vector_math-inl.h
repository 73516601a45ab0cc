// float32 functions on Highway vectors. Each passes NaN on, has the right limit at either infinity, and is
// within a few units in the last place unless its comment says otherwise.
//
// Include this after <hwy/foreach_target.h>: it is compiled once for each target.

#if defined(LAMINA_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_VECTOR_MATH_INL_H
#undef LAMINA_VECTOR_MATH_INL_H
#else
#define LAMINA_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>

// An array of vectors stays in registers only if every loop over it is unrolled.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is a name to declare.
#define LAMINA_UNROLLED(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); ++index)

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
/// No target that Lamina builds has vectors whose length is only known at run time.
inline constexpr std::int64_t kFloatLanes = static_cast<std::int64_t>(hn::MaxLanes(FloatTag()));

HWY_INLINE Floats splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(FloatTag(), from); }
HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, FloatTag(), to); }

/// The first `count` lanes, from 0 to all of them. The others are zero, and their memory is not touched.
HWY_INLINE Floats load_first(const float* from, std::int64_t count) {
#if HWY_TARGET <= HWY_AVX2 && !HWY_IS_ASAN && !HWY_IS_MSAN
  return hn::MaskedLoad(hn::FirstN(FloatTag(), static_cast<size_t>(count)), FloatTag(), from);
#else
  float lanes[kFloatLanes] = {};
  for (std::int64_t i = 0; i < kFloatLanes; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return load(lanes);
#endif
}

/// Writes the first `count` lanes, from 0 to all of them, and touches nothing else.
HWY_INLINE void store_first(Floats value, float* to, std::int64_t count) {
#if HWY_TARGET <= HWY_AVX2 && !HWY_IS_ASAN && !HWY_IS_MSAN
  hn::BlendedStore(value, hn::FirstN(FloatTag(), static_cast<size_t>(count)), FloatTag(), to);
#else
  float lanes[kFloatLanes];
  store(value, lanes);
  for (std::int64_t i = 0; i < kFloatLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#endif
}

/// `to[i] = function(from[i])`, with the same arithmetic for the tail. `to` may be `from`.
template <class Function>
HWY_INLINE void transform(const float* from, float* to, std::int64_t count, Function function) {
  std::int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) store(function(load(from + i)), to + i);
  if (i < count) store_first(function(load_first(from + i, count - i)), to + i, count - i);
}

// Highway leaves Min and Max of NaN to the CPU. These two keep a NaN in `x`; x86 returns its second operand.
HWY_INLINE Floats at_least(Floats x, Floats bound) {
  return HWY_TARGET <= HWY_AVX2 ? hn::Max(bound, x) : hn::IfThenElse(hn::Lt(x, bound), bound, x);
}
HWY_INLINE Floats at_most(Floats x, Floats bound) {
  return HWY_TARGET <= HWY_AVX2 ? hn::Min(bound, x) : hn::IfThenElse(hn::Gt(x, bound), bound, x);
}
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) { return at_most(at_least(x, low), high); }
HWY_INLINE Floats relu(Floats x) { return at_least(x, splat(0)); }

/// NaN if either operand is.
HWY_INLINE Floats maximum(Floats a, Floats b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

/// Horner's rule, from the highest power down.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

namespace detail {

using IntTag = hn::RebindToSigned<FloatTag>;
using Ints = hn::Vec<IntTag>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
// ln 2 in two parts. The first is so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;
/// Below this, e^x is not a normal float.
inline constexpr float kSmallestExponent = -87.3f;

HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(IntTag(), x); }
HWY_INLINE Floats power_of_two(Ints exponent) {
  return hn::BitCast(FloatTag(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(IntTag(), 127))));
}

/// e^x = 2^exponent * (1 + excess).
struct SplitExp {
  Ints exponent;
  Floats excess;
};

HWY_INLINE SplitExp split_exp(Floats x) {
  // Adding 1.5 * 2^23 rounds to an integer, which then stands in the low bits.
  const Floats shifter = splat(12582912.0f);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504f), shifter);
  const Floats n = hn::Sub(shifted, shifter);
  const Floats r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  // A minimax fit of (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
  const Floats rest = polynomial(r, 0.00139464787f, 0.00836660154f, 0.0416662805f, 0.166665435f, 0.5f);
  return {hn::Sub(bits_of(shifted), bits_of(shifter)), hn::MulAdd(hn::Mul(r, r), rest, r)};
}

}  // namespace detail

HWY_INLINE Floats exp(Floats x) {
  const detail::SplitExp split = detail::split_exp(clamp(x, splat(-104.0f), splat(89.0f)));
  // Scaling in two steps reaches infinity and the subnormal numbers.
  const detail::Ints half = hn::ShiftRight<1>(split.exponent);
  const Floats scale = detail::power_of_two(half);
  return hn::Mul(hn::MulAdd(split.excess, scale, scale), detail::power_of_two(hn::Sub(split.exponent, half)));
}

/// A quicker e^x for x <= 0. It gives 0 in place of subnormal numbers, which are slow on many CPUs.
HWY_INLINE Floats exp_nonpositive(Floats x) {
  const Floats limit = splat(detail::kSmallestExponent);
  const detail::SplitExp split = detail::split_exp(at_least(x, limit));
  const Floats scale = detail::power_of_two(split.exponent);
  return hn::IfThenZeroElse(hn::Lt(x, limit), hn::MulAdd(split.excess, scale, scale));
}

/// e^x - 1 for x <= 0, accurate near 0 too.
HWY_INLINE Floats expm1_nonpositive(Floats x) {
  const detail::SplitExp split = detail::split_exp(at_least(x, splat(-20.0f)));
  const Floats scale = detail::power_of_two(split.exponent);
  return hn::MulAdd(split.excess, scale, hn::Sub(scale, splat(1)));
}

HWY_INLINE Floats log(Floats x) {
  const detail::IntTag ints;
  const auto subnormal = hn::Lt(x, splat(std::numeric_limits<float>::min()));
  const Floats normal = hn::IfThenElse(subnormal, hn::Mul(x, splat(0x1p23f)), x);
  // normal = 2^power * m, with m between sqrt(1/2) and sqrt(2).
  const detail::Ints bits = detail::bits_of(hn::Abs(normal));
  const detail::Ints power = hn::ShiftRight<23>(hn::Sub(bits, detail::bits_of(splat(0.70710678f))));
  const Floats m = hn::BitCast(FloatTag(), hn::Sub(bits, hn::ShiftLeft<23>(power)));
  const Floats n = hn::Sub(hn::ConvertTo(FloatTag(), power), hn::IfThenElseZero(subnormal, splat(23)));
  // ln m = 2 atanh s, by its series.
  const Floats s = hn::Div(hn::Sub(m, splat(1)), hn::Add(m, splat(1)));
  const Floats log_m = hn::Mul(s, polynomial(hn::Mul(s, s), 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f));
  Floats result = hn::MulAdd(n, splat(detail::kLn2High), hn::MulAdd(n, splat(detail::kLn2Low), log_m));
  result = hn::IfThenElse(hn::Lt(x, splat(detail::kInfinity)), result, x);
  result = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-detail::kInfinity), result);
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::BitCast(FloatTag(), hn::Set(ints, 0x7fc00000)), result);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats e = exp_nonpositive(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), e, splat(1)), hn::Add(e, splat(1)));
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats t = expm1_nonpositive(hn::Mul(hn::Abs(x), splat(-2)));
  return hn::CopySign(hn::Div(t, hn::Add(t, splat(2))), x);
}

/// ln(1 + e^x)
HWY_INLINE Floats softplus(Floats x) {
  const Floats e = exp_nonpositive(hn::Neg(hn::Abs(x)));
  const Floats sum = hn::Add(e, splat(1));
  // The second term makes up for what rounding the sum lost.
  const Floats log1p = hn::Add(log(sum), hn::Div(hn::Sub(e, hn::Sub(sum, splat(1))), sum));
  return hn::Add(relu(x), log1p);
}

HWY_INLINE Floats erf(Floats x) {
  const Floats a = at_most(hn::Abs(x), splat(4));
  // Minimax fits: of erf(a) / a up to 1, and of ln erfc(a) from there to 4.
  const Floats near = hn::Mul(a, polynomial(hn::Mul(a, a), 7.8891193e-05f, -0.000802084105f, 0.00518953521f,
                                            -0.0268544443f, 0.112836003f, -0.37612626f, 1.12837911f));
  const Floats log_rest = polynomial(a, 0.0001855749f, -0.00293961563f, 0.0218053516f, -0.103037432f,
                                     -0.638225615f, -1.12704003f, -0.000353708921f);
  const Floats far = hn::Neg(expm1_nonpositive(log_rest));
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, splat(1)), near, far), x);
}

/// `x * gate`, for a gate that vanishes towards minus infinity faster than x grows.
HWY_INLINE Floats gated(Floats x, Floats gate) {
  return hn::Mul(at_least(x, splat(std::numeric_limits<float>::lowest())), gate);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
