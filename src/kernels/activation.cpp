#include "kernels/activation.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"

namespace lamina::kernels {
namespace {

using Kind = Activation::Kind;

struct Named {
  std::string_view name;
  Activation defaults;
  int parameters = 0;
};

constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr Named kActivations[] = {
    {"Identity", {Kind::none}},
    {"Relu", {Kind::relu}},
    {"Clip", {Kind::clip, -kInfinity, kInfinity}, 2},
    {"LeakyRelu", {Kind::leaky_relu, 0.01f}, 1},
    {"Sigmoid", {Kind::sigmoid}},
    {"Tanh", {Kind::tanh}},
    {"HardSigmoid", {Kind::hard_sigmoid, 0.2f, 0.5f}, 2},
    {"HardSwish", {Kind::hard_swish, 1.0f / 6, 0.5f}},
    {"Gelu", {Kind::gelu}},
    {"GeluTanh", {Kind::gelu_tanh}},
    {"Swish", {Kind::swish, 1}, 1},
    {"Affine", {Kind::affine, 1, 0}, 2},
    {"ThresholdedRelu", {Kind::thresholded_relu, 1}, 1},
    {"ScaledTanh", {Kind::scaled_tanh, 1, 1}, 2},
    {"Elu", {Kind::elu, 1}, 1},
    {"Selu", {Kind::selu, 1.67326319f, 1.05070102f}, 2},
    {"Celu", {Kind::celu, 1}, 1},
    {"Softsign", {Kind::softsign}},
    {"Softplus", {Kind::softplus}},
    {"Mish", {Kind::mish}},
    {"Shrink", {Kind::shrink, 0.5f, 0}, 2},
};

bool same_letters(std::string_view a, std::string_view b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
double gated(double x, double gate) { return std::max(x, std::numeric_limits<double>::lowest()) * gate; }

}  // namespace

Activation activation_named(std::string_view onnx_name, std::optional<float> alpha,
                            std::optional<float> beta) {
  for (const Named& entry : kActivations) {
    if (!same_letters(entry.name, onnx_name)) continue;
    Activation activation = entry.defaults;
    if (alpha && entry.parameters >= 1) activation.alpha = *alpha;
    if (beta && entry.parameters >= 2) activation.beta = *beta;
    return activation;
  }
  fail<ModelError>("'{}' is not an activation; expected a name such as Relu, Tanh or Sigmoid", onnx_name);
}

int parameter_count(Kind kind) {
  for (const Named& entry : kActivations) {
    if (entry.defaults.kind == kind) return entry.parameters;
  }
  return 0;
}

double activate(const Activation& activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Kind::none: return x;
    case Kind::relu: return std::max(x, 0.0);
    case Kind::clip: return clip(x, alpha, beta);
    case Kind::leaky_relu: return x < 0 ? alpha * x : x;
    case Kind::sigmoid: return sigmoid(x);
    case Kind::tanh: return std::tanh(x);
    case Kind::hard_sigmoid: return clip(alpha * x + beta, 0, 1);
    case Kind::hard_swish: return gated(x, clip(x / 6 + 0.5, 0, 1));
    case Kind::gelu: return gated(x, std::erfc(-x / std::numbers::sqrt2) / 2);
    case Kind::gelu_tanh:
      return gated(x, sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Kind::swish: return gated(x, sigmoid(alpha * x));
    case Kind::affine: return alpha * x + beta;
    case Kind::thresholded_relu: return x > alpha ? x : 0;
    case Kind::scaled_tanh: return alpha * std::tanh(beta * x);
    case Kind::elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::selu: return beta * (x < 0 ? alpha * std::expm1(x) : x);
    case Kind::celu: return x < 0 ? alpha * std::expm1(x / alpha) : x;
    case Kind::softsign: return std::isinf(x) ? std::copysign(1.0, x) : x / (1 + std::abs(x));
    case Kind::softplus: return softplus(x);
    case Kind::mish: return gated(x, std::tanh(softplus(x)));
    case Kind::shrink: return x < -alpha ? x + beta : (x > alpha ? x - beta : 0);
  }
  return x;
}

}  // namespace lamina::kernels
