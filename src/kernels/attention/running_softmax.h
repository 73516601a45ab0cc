#pragma once

#include <array>

#include "kernels/attention/attention.h"

namespace lamina::kernels {

/// Scores are computed for this many rows at a time.
inline constexpr int kScoreRows = 6;

/// One query of one head, with its softmax over the keys so far.
struct QueryRow {
  const float* query;
  float* result;
  std::array<const std::byte*, kMaxScoreMasks> masks;  ///< At key 0.
  Interval visible_keys;
  float largest;  ///< Of the scores. It starts as the row's sink, or minus infinity.
  float total;    ///< Of exp(score - largest).
};

/// Rows that share their keys and values. The arrays are scratch, with steps that are multiples of kPanel.
struct QueryRows {
  const Attention& attention;
  std::span<QueryRow> rows;
  int64_t size;
  int64_t value_size;
  float* queries;  ///< Scaled, and padded with zeros.
  int64_t query_step;
  float* sums;  ///< Of exp(score - largest) * value.
  int64_t sum_step;
  float* scores;  ///< kScoreRows rows, each with room for a block of keys.
  int64_t score_step;
};

/// A matrix whose columns come in panels of kPanel contiguous floats. The last panel can be read in full.
struct Panels {
  const float* data = nullptr;
  int64_t row_step = 0;
  int64_t panel_step = 0;
};

struct KeyBlock {
  Interval range;
  Panels packed_keys;           ///< A column for each key.
  const float* keys = nullptr;  ///< If set, the keys are read from here instead, `key_step` floats apart.
  int64_t key_step = 0;
  Panels values;  ///< A row for each key.
};

void begin_rows(const QueryRows& rows);
/// For a tile of up to kScoreRows rows. Each row's arithmetic is its own: it does not depend on which other
/// rows there are.
void add_keys(const QueryRows& rows, Interval tile, const KeyBlock& block);
void finish_rows(const QueryRows& rows);

}  // namespace lamina::kernels
