#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lamina::kernels {

/// A function of one float with up to two parameters: an operator by itself, a gate of a recurrent cell, or
/// the last step of another kernel.
struct Activation {
  enum class Kind : std::uint8_t {
    none,
    relu,
    clip,        ///< min(max(x, alpha), beta)
    leaky_relu,  ///< alpha * x below 0
    sigmoid,
    tanh,
    hard_sigmoid,  ///< alpha * x + beta, clipped to [0, 1]
    hard_swish,    ///< x * hard_sigmoid(x)
    gelu,
    gelu_tanh,
    swish,             ///< x * sigmoid(alpha * x)
    affine,            ///< alpha * x + beta
    thresholded_relu,  ///< x above alpha, else 0
    scaled_tanh,       ///< alpha * tanh(beta * x)
    elu,               ///< alpha * (e^x - 1) below 0
    selu,              ///< beta * elu(x)
    celu,              ///< alpha * (e^(x / alpha) - 1) below 0
    softsign,
    softplus,
    mish,
    shrink,  ///< x moved towards 0 by beta where |x| > alpha, else 0
  };

  Kind kind = Kind::none;
  float alpha = 0;
  float beta = 0;

  explicit operator bool() const { return kind != Kind::none; }
  bool operator==(const Activation&) const = default;
};

/// The activation with ONNX's name, in any letter case; "GeluTanh" names Gelu's approximation. Parameters
/// that are not given take ONNX's defaults. Throws ModelError for an unknown name.
Activation activation_named(std::string_view onnx_name, std::optional<float> alpha = {},
                            std::optional<float> beta = {});

/// How many of alpha and beta a model may set. Recurrent operators list only those.
int parameter_count(Activation::Kind kind);

/// `to` may be `from`. An element's result does not depend on its place in the row.
void activate(const Activation& activation, const float* from, float* to, std::int64_t count);

inline void activate(const Activation& activation, float* data, std::int64_t count) {
  if (activation) activate(activation, data, data, count);
}

/// The same function in double precision.
double activate(const Activation& activation, double x);

}  // namespace lamina::kernels
