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
    case Kind::gelu: return LAMINA_ROW(gelu(x));
    case Kind::gelu_tanh: return LAMINA_ROW(gelu_tanh(x));
    case Kind::swish: return LAMINA_ROW(gated(x, sigmoid(hn::Mul(x, alpha))));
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
