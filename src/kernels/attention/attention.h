#pragma once

#include <optional>

#include "kernels/view.h"

namespace lamina::kernels {

inline constexpr size_t kMaxScoreMasks = 4;

/// How a mask changes the scores.
struct MaskRule {
  enum class Kind : std::uint8_t {
    add,    ///< float32: score + mask * value.
    keep,   ///< bool: `value` takes the place of the score where the mask is false.
    drop,   ///< bool: the same where it is true.
    end,    ///< int64, one for a row: it sees only the keys before this one.
    begin,  ///< int64, one for a row: it sees only the keys from this one on.
  };

  Kind kind = Kind::add;
  float value = 1;
};

/// y = softmax(masked(scale * q k')) v, in float32, without storing the scores.
///
/// Batch axes and masks broadcast to those of `q`, as in NumPy. `k` and `v` may each have fewer heads, a
/// divisor of the number: consecutive heads of `q` then share one. The last axis has stride 1 in `q`, `y`
/// and the masks, and in `k` if `has_few_rows`.
///
/// A row whose scores are all minus infinity, or that has a NaN or plus infinity among them, is NaN. With no
/// keys at all it is zero.
struct Attention {
  View q;  ///< [batch..., heads, queries, size]
  View k;  ///< [batch..., key heads, keys, size]
  View v;  ///< [batch..., value heads, keys, value size]
  View y;  ///< [batch..., queries, heads, value size]
  float scale = 1;
  std::span<const View> masks;  ///< [batch..., heads, queries, keys], applied in order.
  std::span<const MaskRule> mask_rules;
  /// If set, query i sees only the keys up to i + this. The others have no effect, whatever they hold.
  std::optional<int64_t> causal_offset;
  bool zeroes_nan_rows = false;     ///< Gives zeros for the rows that would be NaN by their scores.
  bool zeroes_hidden_rows = false;  ///< The same, but only for rows of minus infinities.
  float softcap = 0;  ///< If positive, a score becomes softcap * tanh(score / softcap), before the masks.
  View sinks;         ///< Optional, [heads]: the score of one more key, whose value is zero.
};

struct AttentionCost {
  double flops;
  double cycles;
  int64_t scratch_bytes;
};

// These three use only shapes.
/// How many consecutive heads share both their keys and their values.
int64_t heads_per_group(const Attention& attention);
/// Whether so few rows share their keys that packing those would not pay.
bool has_few_rows(const Attention& attention);
AttentionCost attention_cost(const Attention& attention, BoxSpan box);

/// Computes a box of `y` that is whole along the last axis. The bits do not depend on the box.
void attend(const Attention& attention, BoxSpan box, std::byte* scratch);

}  // namespace lamina::kernels
