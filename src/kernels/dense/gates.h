#pragma once

#include <limits>

#include "kernels/activation.h"

namespace lamina::kernels {

/// The elementwise part of one time step of a recurrent cell, for one sequence. Gates lie `size` floats
/// apart, in ONNX's order: i, o, f, c for an LSTM, and z, r, h for a GRU.
struct Gates {
  std::int64_t size = 0;
  const float* projected = nullptr;   ///< X W'
  const float* input_bias = nullptr;  ///< Wb; may be null.
  const float* recurrent = nullptr;   ///< H R' + Rb
  const float* peepholes = nullptr;   ///< For i, o and f; may be null.
  float* hidden = nullptr;            ///< Updated in place.
  float* cell = nullptr;              ///< An LSTM's, updated in place. For a GRU, see `gru_reset`.

  const Activation* activations = nullptr;  ///< f, g and h, as far as the cell has them.
  float clip = std::numeric_limits<float>::infinity();
  bool input_forget = false;
  bool linear_before_reset = false;
};

void rnn_step(const Gates& gates);
void lstm_step(const Gates& gates);
/// Without `linear_before_reset`: writes r * hidden to `cell`, for the product that gives the gate h.
void gru_reset(const Gates& gates);
void gru_step(const Gates& gates);

}  // namespace lamina::kernels
