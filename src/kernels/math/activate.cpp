// The vector form of each activation.

#include "kernels/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/activate.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats below_zero(Floats x, Floats replacement) {
  return hn::IfThenElse(hn::Lt(x, splat(0)), replacement, x);
}

HWY_INLINE Floats hard_sigmoid(Floats x, Floats alpha, Floats beta) {
  return clamp(hn::MulAdd(x, alpha, beta), splat(0), splat(1));
}

HWY_INLINE Floats elu(Floats x, Floats alpha) {
  return below_zero(x, hn::Mul(alpha, expm1_nonpositive(at_most(x, splat(0)))));
}

HWY_INLINE Floats celu(Floats x, Floats alpha) {
  // The exponent is positive if alpha is negative; e^u - 1 = -e^u (e^-u - 1) serves there.
  const Floats u = hn::Div(x, alpha);
  const Floats falling = expm1_nonpositive(hn::Neg(hn::Abs(u)));
  const Floats expm1 = hn::IfThenElse(hn::Gt(u, splat(0)), hn::Neg(hn::Mul(exp(u), falling)), falling);
  return below_zero(x, hn::Mul(alpha, expm1));
}

HWY_INLINE Floats softsign(Floats x) {
  const Floats finite = clamp(x, splat(-1e30f), splat(1e30f));
  return hn::Div(finite, hn::Add(hn::Abs(finite), splat(1)));
}

HWY_INLINE Floats mish(Floats x) {
  // tanh(ln(1 + e)) = n / (n + 2), with n = e (e + 2).
  const Floats e = exp(at_most(x, splat(20)));
  const Floats n = hn::Mul(e, hn::Add(e, splat(2)));
  return gated(x, hn::Div(n, hn::Add(n, splat(2))));
}

HWY_INLINE Floats shrink(Floats x, Floats threshold, Floats bias) {
  const Floats above = hn::IfThenElseZero(hn::Gt(x, threshold), hn::Sub(x, bias));
  return hn::IfThenElse(hn::Lt(x, hn::Neg(threshold)), hn::Add(x, bias), above);
}

// Gelu and Swish follow most products, so they get a faster form. Each is split around one power of two.

constexpr float kLog2E = 1.44269504f;

/// 2^t for t from -127, which gives 0, to 128, which gives infinity.
HWY_INLINE Floats bounded_exp2(Floats t) {
  // Adding this rounds to an integer, whose biased exponent then stands in the low bits.
  const Floats shifter = splat(12582912.0f + 127);
  const Floats shifted = hn::Add(t, shifter);
  const Floats r = hn::Sub(t, hn::Sub(shifted, shifter));
  // A minimax fit of 2^r for |r| <= 1/2.
  return hn::Mul(
      polynomial(r, 0.0013264729f, 0.00967151431f, 0.0555073375f, 0.240222421f, 0.693146978f, 1.0f),
      hn::BitCast(FloatTag(), hn::ShiftLeft<23>(detail::bits_of(shifted))));
}

/// x * P(N < x) for a standard normal N. Below -2 the error is small only absolutely: under 1e-7.
struct Gelu {
  static HWY_INLINE Floats magnitude(Floats x) { return at_most(hn::Abs(x), splat(14)); }
  static HWY_INLINE Floats exponent(Floats x) {
    // A minimax fit of log2 P(N < -|x|), weighted by its effect on the result. It keeps falling beyond the
    // fit.
    return at_least(
        polynomial(magnitude(x), -1.10602137e-06f, 1.88773318e-05f, -9.11796821e-05f, -0.000356618707f,
                   0.00733138191f, -0.0526632107f, -0.459161302f, -1.15110938f, -1.0f),
        splat(-127));
  }
  static HWY_INLINE Floats result(Floats x, Floats tail) {
    return hn::NegMulAdd(magnitude(x), tail, relu(x));
  }
};

/// x * sigmoid(linear * x + cubic * x^3)
template <bool Cubic>
struct SigmoidGate {
  float linear;
  float cubic = 0;

  HWY_INLINE Floats exponent(Floats x) const {
    const Floats slope =
        Cubic ? polynomial(hn::Mul(x, x), -kLog2E * cubic, -kLog2E * linear) : splat(-kLog2E * linear);
    return clamp(hn::Mul(x, slope), splat(-127), splat(128));
  }
  static HWY_INLINE Floats result(Floats x, Floats power) {
    return hn::Div(at_least(x, splat(std::numeric_limits<float>::lowest())), hn::Add(power, splat(1)));
  }
};

/// Gelu's approximation, written with (1 + tanh u) / 2 = sigmoid(2u). The first factor is 2 sqrt(2 / pi).
constexpr SigmoidGate<true> kGeluTanh{1.59576912f, 1.59576912f * 0.044715f};

/// One vector's steps depend on each other for longer than the CPU looks ahead, so several take turns.
template <class Function>
HWY_INLINE void transform_in_steps(const float* from, float* to, std::int64_t count,
                                   const Function function) {
  constexpr int kVectors = 4;
  std::int64_t i = 0;
  for (; i + kVectors * kFloatLanes <= count; i += kVectors * kFloatLanes) {
    Floats t[kVectors];
    LAMINA_UNROLLED(v, kVectors) t[v] = function.exponent(load(from + i + v * kFloatLanes));
    // NOLINTNEXTLINE(modernize-loop-convert): the macro unrolls it.
    LAMINA_UNROLLED(v, kVectors) t[v] = bounded_exp2(t[v]);
    LAMINA_UNROLLED(v, kVectors) {
      store(function.result(load(from + i + v * kFloatLanes), t[v]), to + i + v * kFloatLanes);
    }
  }
  transform(from + i, to + i, count - i,
            [&](Floats x) HWY_ATTR { return function.result(x, bounded_exp2(function.exponent(x))); });
}

}  // namespace

void activate_row(const Activation& activation, const float* from, float* to, std::int64_t count) {
  using Kind = Activation::Kind;
  const Floats alpha = splat(activation.alpha);
  const Floats beta = splat(activation.beta);
#define LAMINA_ROW(formula) transform(from, to, count, [&](Floats x) HWY_ATTR { return formula; })
  switch (activation.kind) {
    case Kind::none: return LAMINA_ROW(x);
    case Kind::relu: return LAMINA_ROW(relu(x));
    case Kind::clip: return LAMINA_ROW(clamp(x, alpha, beta));
    case Kind::leaky_relu: return LAMINA_ROW(below_zero(x, hn::Mul(x, alpha)));
    case Kind::sigmoid: return LAMINA_ROW(sigmoid(x));
    case Kind::tanh: return LAMINA_ROW(tanh(x));
    case Kind::hard_sigmoid: return LAMINA_ROW(hard_sigmoid(x, alpha, beta));
    case Kind::hard_swish: return LAMINA_ROW(gated(x, hard_sigmoid(x, splat(1.0f / 6), splat(0.5f))));
    case Kind::gelu: return transform_in_steps(from, to, count, Gelu{});
    case Kind::gelu_tanh: return transform_in_steps(from, to, count, kGeluTanh);
    case Kind::swish: return transform_in_steps(from, to, count, SigmoidGate<false>{activation.alpha});
    case Kind::affine: return LAMINA_ROW(hn::MulAdd(x, alpha, beta));
    case Kind::thresholded_relu: return LAMINA_ROW(hn::IfThenElseZero(hn::Gt(x, alpha), x));
    case Kind::scaled_tanh: return LAMINA_ROW(hn::Mul(alpha, tanh(hn::Mul(x, beta))));
    case Kind::elu: return LAMINA_ROW(elu(x, alpha));
    case Kind::selu: return LAMINA_ROW(hn::Mul(beta, elu(x, alpha)));
    case Kind::celu: return LAMINA_ROW(celu(x, alpha));
    case Kind::softsign: return LAMINA_ROW(softsign(x));
    case Kind::softplus: return LAMINA_ROW(softplus(x));
    case Kind::mish: return LAMINA_ROW(mish(x));
    case Kind::shrink: return LAMINA_ROW(shrink(x, alpha, beta));
  }
#undef LAMINA_ROW
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(activate_row);

void activate(const Activation& activation, const float* from, float* to, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate_row)(activation, from, to, count);
}

}  // namespace lamina::kernels
#endif
