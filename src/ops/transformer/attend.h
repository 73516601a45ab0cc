#pragma once

#include "ops/transformer/steps.h"

namespace lamina::ops::transformer {

/// The scores after each of these steps, in the order of Attention's `qk_matmul_output_mode`.
enum class ScoreStage : std::uint8_t { product, softcap, masks, softmax };

/// What every attention operator comes down to. A query that sees no key gives zeros.
struct AttentionForm {
  ValueId q = kNoValue;        ///< [batch, heads, queries, size]
  ValueId k = kNoValue;        ///< [batch, key heads, keys, size]
  ValueId v = kNoValue;        ///< [batch, key heads, keys, value size]
  std::optional<float> scale;  ///< By default 1 / sqrt(size).
  float softcap = 0;           ///< Applies if positive.
  /// Query i sees the keys up to i + this.
  std::optional<Expr> causal_offset;
  /// Numbers to add to the scores, or bools that say which to keep. With the bounds, there are at most four.
  ValueIds masks;
  /// Optional bounds, int64 [batch or 1, 1, queries or 1, 1]: a query sees the keys in [begin, end).
  ValueId key_begin = kNoValue;
  ValueId key_end = kNoValue;
  ValueId sinks = kNoValue;  ///< Optional, [heads]: the score of one more key, whose value is zero.
  std::optional<ScoreStage> wanted_scores;
};

struct Attended {
  ValueId result = kNoValue;  ///< [batch, queries, heads, value size]
  ValueId scores = kNoValue;  ///< [batch, heads, queries, keys], if wanted.
};

/// Adds lamina.Attention, or separate operators if the scores are wanted, the precision is float64, or the
/// compilation is frugal.
Attended attend(const Steps& steps, const AttentionForm& form);

/// The attribute `scale` of the operators for which 0 stands for the default.
std::optional<float> nonzero_scale(const Attributes& attributes);

}  // namespace lamina::ops::transformer
