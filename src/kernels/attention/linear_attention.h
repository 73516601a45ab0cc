#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Attention with a matrix S for its memory, in float32. Each step does
///
///     S = decay * S,   S += k (beta * (v - S' k))',   y = scale * S' q
///
/// or, without `beta`, S += k v'. Any strides will do.
struct LinearAttention {
  View q;      ///< [batch, steps, heads, queries of a head, size]
  View k;      ///< [batch, steps, heads, size]
  View v;      ///< [batch, steps, heads, value size]
  View past;   ///< Optional, like `state`: the first S, in place of zeros.
  View decay;  ///< Optional, like `k`.
  View beta;   ///< Optional, [batch, steps, heads]
  View state;  ///< [batch, heads, size, value size]: the last S.
  View y;      ///< Optional, [batch, steps, heads, queries of a head, value size]
  float scale = 1;
};

/// The columns of S are independent, and are best taken in multiples of this.
inline constexpr int64_t kStateColumns = 64;

inline int64_t linear_attention_scratch_bytes(int64_t size) {
  return size * kStateColumns * int64_t{sizeof(float)};
}

/// Computes a box of `state` that has all rows, and the part of `y` with the same items, heads and columns.
/// The bits do not depend on the box.
void attend_linearly(const LinearAttention& attention, BoxSpan box, std::byte* scratch);

}  // namespace lamina::kernels
