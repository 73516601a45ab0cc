#pragma once

#include "kernels/math/reduce.h"

namespace lamina::kernels {

// Each rescales whole lines of floats by their own statistics. The output has the input's shape, and may be
// the input.

void softmax(const ReducedBox& source, const View& output);
void log_softmax(const ReducedBox& source, const View& output);

/// Divides by the L1 or the L2 norm. A line of zeros stays so.
void lp_normalize(Reduction norm, const ReducedBox& source, const View& output);

struct Standardization {
  bool centered;  ///< Subtract the mean. Otherwise only divide by the root mean square.
  double epsilon;
  View scale;  ///< Broadcasts to the input, as does `bias`.
  // These may be absent. The last two are outputs, with an element for each line.
  View bias;
  View mean;
  View inverse_deviation;
};

void standardize(const Standardization& how, const ReducedBox& source, const View& output);

}  // namespace lamina::kernels
