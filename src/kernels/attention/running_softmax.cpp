#include "kernels/attention/running_softmax.h"

#include <cstring>

#include "kernels/dense/strip.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/running_softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

/// c = a b, or c += a b. Each sum takes its products in the order of the depth, in a tile of any shape.
struct SmallProduct {
  const float* a;
  int64_t a_step;
  Panels b;
  float* c;
  int64_t c_step;
  int64_t depth;
  int64_t columns;  ///< A multiple of the lanes.
  bool accumulates;
};

/// Covers the columns from `column` on with ever narrower tiles.
template <int Rows, int Vectors>
HWY_NOINLINE void multiply_tiles(const SmallProduct& product, int64_t column = 0) {
  const auto [a, a_step, panels, c, c_step, depth, columns, accumulates] = product;
  for (; column + Vectors * kFloatLanes <= columns; column += Vectors * kFloatLanes) {
    Floats sums[Rows][Vectors];
    LAMINA_UNROLLED(r, Rows) {
      LAMINA_UNROLLED(v, Vectors) {
        sums[r][v] = accumulates ? load(c + r * c_step + column + v * kFloatLanes) : splat(0);
      }
    }
    const float* b = panels.data + column / kPanel * panels.panel_step + column % kPanel;
#pragma GCC unroll 2
    for (int64_t i = 0; i < depth; ++i, b += panels.row_step) {
      Floats row[Vectors];
      LAMINA_UNROLLED(v, Vectors) {
        row[v] = load(b + v * kFloatLanes / kPanel * panels.panel_step + v * kFloatLanes % kPanel);
      }
      LAMINA_UNROLLED(r, Rows) {
        const Floats factor = splat(a[r * a_step + i]);
        LAMINA_UNROLLED(v, Vectors) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
      }
    }
    LAMINA_UNROLLED(r, Rows) {
      LAMINA_UNROLLED(v, Vectors) store(sums[r][v], c + r * c_step + column + v * kFloatLanes);
    }
  }
  if constexpr (Vectors > 1) {
    if (column < columns) multiply_tiles<Rows, Vectors / 2>(product, column);
  }
}

void multiply_rows(int64_t rows, SmallProduct product) {
  constexpr int kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
  if (rows == kScoreRows) return multiply_tiles<kScoreRows, kVectors>(product);
  if (rows >= 3) {
    multiply_tiles<3, 4>(product);
    product.a += 3 * product.a_step;
    product.c += 3 * product.c_step;
    rows -= 3;
  }
  if (rows == 2) multiply_tiles<2, 4>(product);
  if (rows == 1) multiply_tiles<1, 8>(product);
}

HWY_INLINE float sum_of(Floats x) { return hn::GetLane(hn::SumOfLanes(FloatTag(), x)); }

/// The scores of `Keys` keys where they lie.
template <int Keys>
HWY_INLINE void dot_keys(const float* query, const float* keys, int64_t key_step, int64_t size,
                         float* scores) {
  Floats sums[Keys];
  LAMINA_UNROLLED(k, Keys) sums[k] = splat(0);
  int64_t i = 0;
  for (; i + kFloatLanes <= size; i += kFloatLanes) {
    LAMINA_UNROLLED(k, Keys) sums[k] = hn::MulAdd(load(query + i), load(keys + k * key_step + i), sums[k]);
  }
  if (i < size) {
    LAMINA_UNROLLED(k, Keys) {
      sums[k] = hn::MulAdd(load(query + i), load_first(keys + k * key_step + i, size - i), sums[k]);
    }
  }
  LAMINA_UNROLLED(k, Keys) scores[k] = sum_of(sums[k]);
}

void compute_scores(const QueryRows& rows, Interval tile, const KeyBlock& block, int64_t keys) {
  const float* const queries = rows.queries + tile.begin * rows.query_step;
  if (block.keys == nullptr) {
    return multiply_rows(tile.size(), {queries, rows.query_step, block.packed_keys, rows.scores,
                                       rows.score_step, rows.size, round_up(keys, kFloatLanes), false});
  }
  constexpr int kKeys = 4;
  for (int64_t key = 0; key < keys;) {
    const bool is_full = key + kKeys <= keys;
    for (int64_t r = 0; r < tile.size(); ++r) {
      (is_full ? dot_keys<kKeys> : dot_keys<1>)(queries + r * rows.query_step,
                                                block.keys + key * block.key_step, block.key_step, rows.size,
                                                rows.scores + r * rows.score_step + key);
    }
    key += is_full ? kKeys : 1;
  }
}

void add_mask(const float* mask, float factor, float* scores, int64_t count) {
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    store(hn::MulAdd(load(mask + i), splat(factor), load(scores + i)), scores + i);
  }
  if (i < count)
    store(hn::MulAdd(load_first(mask + i, count - i), splat(factor), load(scores + i)), scores + i);
}

void select_by_mask(const uint8_t* mask, MaskRule rule, float* scores, int64_t count) {
  const bool keeps = rule.kind == MaskRule::Kind::keep;
  const hn::RebindToSigned<FloatTag> ints;
  const Floats fill = splat(rule.value);
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    const auto flags = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), mask + i));
    const auto is_false = hn::RebindMask(FloatTag(), hn::Eq(flags, hn::Zero(ints)));
    const Floats score = load(scores + i);
    store(keeps ? hn::IfThenElse(is_false, fill, score) : hn::IfThenElse(is_false, score, fill), scores + i);
  }
  for (; i < count; ++i) scores[i] = (mask[i] != 0) == keeps ? scores[i] : rule.value;
}

void cap_scores(float cap, float* scores, int64_t count) {
  const Floats inverse = splat(1 / cap);
  transform(scores, scores, count,
            [&](Floats score) { return hn::Mul(tanh(hn::Mul(score, inverse)), splat(cap)); });
}

void apply_masks(const Attention& attention, const QueryRow& row, Interval keys, float* scores) {
  for (size_t index = 0; index < attention.masks.size(); ++index) {
    const MaskRule rule = attention.mask_rules[index];
    if (rule.kind == MaskRule::Kind::begin || rule.kind == MaskRule::Kind::end) continue;
    const auto* const addends = reinterpret_cast<const float*>(row.masks[index]);
    const auto* const flags = reinterpret_cast<const uint8_t*>(row.masks[index]);
    const DimSpan shape = attention.masks[index].shape;
    const bool is_uniform = shape.empty() || shape.back() == 1;
    if (rule.kind == MaskRule::Kind::add && is_uniform) {
      for (int64_t i = 0; i < keys.size(); ++i) scores[i] += *addends * rule.value;
    } else if (rule.kind == MaskRule::Kind::add) {
      add_mask(addends + keys.begin, rule.value, scores, keys.size());
    } else if (!is_uniform) {
      select_by_mask(flags + keys.begin, rule, scores, keys.size());
    } else if ((*flags != 0) != (rule.kind == MaskRule::Kind::keep)) {
      std::fill_n(scores, keys.size(), rule.value);
    }
  }
  std::fill_n(scores, intersect(keys, {0, row.visible_keys.begin}).size(), kMinusInfinity);
}

/// Pads the scores to whole vectors with minus infinity. A NaN may get lost here; it shows in the total.
HWY_INLINE float largest_score(float* scores, int64_t count, float so_far) {
  const int64_t whole = count / kFloatLanes * kFloatLanes;
  Floats even = splat(so_far);
  Floats odd = even;
  if (whole < count) {
    const auto is_real = hn::FirstN(FloatTag(), static_cast<size_t>(count - whole));
    odd = hn::IfThenElse(is_real, load(scores + whole), splat(kMinusInfinity));
    store(odd, scores + whole);
  }
  int64_t i = 0;
  for (; i + 2 * kFloatLanes <= whole; i += 2 * kFloatLanes) {
    even = hn::Max(even, load(scores + i));
    odd = hn::Max(odd, load(scores + i + kFloatLanes));
  }
  if (i < whole) even = hn::Max(even, load(scores + i));
  return hn::GetLane(hn::MaxOfLanes(FloatTag(), hn::Max(even, odd)));
}

/// Replaces some vectors of scores by exp(score - shift), and adds them to `total`. This takes a quarter
/// fewer instructions than `exp_nonpositive`, and goes step by step through all vectors, which hides their
/// latency. It is less accurate only where the weight is negligible.
template <int Vectors>
HWY_INLINE void exponentiate(float* scores, Floats shift, Floats& total) {
  const Floats log2_e = splat(1.44269504F);
  // Adding this rounds to an integer n, and leaves the exponent field of 2^n in the low bits.
  const Floats shifter = splat(0x1.8p23F + 127);
  Floats rest[Vectors];
  Floats whole[Vectors];
  Floats power[Vectors];
  // At the bound n is -127, whose field gives exactly 0.
  LAMINA_UNROLLED(v, Vectors) rest[v] = at_least(hn::Sub(load(scores + v * kFloatLanes), shift), splat(-88));
  LAMINA_UNROLLED(v, Vectors) whole[v] = hn::MulAdd(rest[v], log2_e, shifter);
  LAMINA_UNROLLED(v, Vectors) rest[v] = hn::MulAdd(rest[v], log2_e, hn::Sub(shifter, whole[v]));
  // A minimax fit of 2^r for |r| <= 1/2.
  constexpr float kCoefficients[] = {0.00132647352F, 0.00967151765F, 0.0555073395F,
                                     0.240222424F,   0.693147004F,   1.0F};
  LAMINA_UNROLLED(v, Vectors) power[v] = splat(kCoefficients[0]);
  LAMINA_UNROLLED(i, 5) {
    LAMINA_UNROLLED(v, Vectors) power[v] = hn::MulAdd(power[v], rest[v], splat(kCoefficients[i + 1]));
  }
  LAMINA_UNROLLED(v, Vectors) {
    const auto field = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<FloatTag>(), whole[v]));
    const Floats weight = hn::Mul(power[v], hn::BitCast(FloatTag(), field));
    store(weight, scores + v * kFloatLanes);
    total = hn::Add(total, weight);
  }
}

/// Turns a row's scores into weights relative to `largest`, and rescales what the row has so far to match.
HWY_INLINE void weigh(QueryRow& row, float largest, float* scores, int64_t count, std::span<float> sums) {
  // While all is masked, the weights must be 0 and not NaN: a later block may have a key to attend to.
  const Floats shift = splat(largest == kMinusInfinity ? 0 : largest);
  if (row.total != 0) {
    const Floats decay = exp_nonpositive(hn::Sub(splat(row.largest), shift));
    row.total *= hn::GetLane(decay);
    for (size_t i = 0; i < sums.size(); i += kFloatLanes) store(hn::Mul(load(&sums[i]), decay), &sums[i]);
  }
  Floats total = splat(0);
  int64_t i = 0;
  for (; i + 3 * kFloatLanes < count; i += 4 * kFloatLanes) exponentiate<4>(scores + i, shift, total);
  for (; i < count; i += kFloatLanes) exponentiate<1>(scores + i, shift, total);
  row.total += sum_of(total);
  row.largest = largest;
}

}  // namespace

void add_keys(const QueryRows& rows, Interval tile, const KeyBlock& block) {
  const std::span<QueryRow> own = rows.rows.subspan(tile.begin, tile.size());
  int64_t counts[kScoreRows];
  for (size_t r = 0; r < own.size(); ++r) {
    const Interval visible = intersect(block.range, own[r].visible_keys);
    counts[r] = visible.empty() ? 0 : visible.end - block.range.begin;
  }
  const int64_t fewest = *std::min_element(counts, counts + own.size());
  const int64_t most = *std::max_element(counts, counts + own.size());
  if (most == 0) return;
  compute_scores(rows, tile, block, most);

  // Step by step for all rows, so that their chains of dependent instructions overlap.
  const auto scores = [&](size_t r) { return rows.scores + r * rows.score_step; };
  const auto sums = [&](size_t r) { return rows.sums + (tile.begin + r) * rows.sum_step; };
  const int64_t columns = round_up(rows.value_size, kFloatLanes);
  float largest[kScoreRows];
  for (size_t r = 0; r < own.size(); ++r) {
    if (rows.attention.softcap > 0) cap_scores(rows.attention.softcap, scores(r), counts[r]);
    apply_masks(rows.attention, own[r], {block.range.begin, block.range.begin + counts[r]}, scores(r));
    largest[r] = largest_score(scores(r), counts[r], own[r].largest);
  }
  for (size_t r = 0; r < own.size(); ++r) {
    if (counts[r] > 0)
      weigh(own[r], largest[r], scores(r), counts[r], {sums(r), static_cast<size_t>(columns)});
  }

  multiply_rows(tile.size(),
                {scores(0), rows.score_step, block.values, sums(0), rows.sum_step, fewest, columns, true});
  // Along a causal diagonal, each row takes the rest of its keys alone.
  Panels rest = block.values;
  rest.data += fewest * rest.row_step;
  for (size_t r = 0; r < own.size(); ++r) {
    if (counts[r] > fewest)
      multiply_rows(1, {scores(r) + fewest, 0, rest, sums(r), 0, counts[r] - fewest, columns, true});
  }
}

void begin_rows(const QueryRows& rows) {
  const Floats scale = splat(rows.attention.scale);
  const int64_t size = rows.size;
  float* to = rows.queries;
  for (QueryRow& row : rows.rows) {
    const float* const from = row.query;
    int64_t i = 0;
    for (; i + kFloatLanes <= size; i += kFloatLanes) store(hn::Mul(load(from + i), scale), to + i);
    if (i < size) {
      const auto is_real = hn::FirstN(FloatTag(), static_cast<size_t>(size - i));
      store(hn::IfThenElseZero(is_real, hn::Mul(load_first(from + i, size - i), scale)), to + i);
    }
    to += rows.query_step;
    row.total = row.largest == kMinusInfinity ? 0 : 1;
  }
  std::memset(rows.sums, 0, rows.rows.size() * rows.sum_step * sizeof(float));
}

void finish_rows(const QueryRows& rows) {
  const DimSpan keys = rows.attention.k.shape;
  const bool zeroes = rows.attention.zeroes_nan_rows || keys[keys.size() - 2] == 0;
  const float* sums = rows.sums;
  for (const QueryRow& row : rows.rows) {
    if (row.total > 0) {
      const Floats factor = splat(1 / row.total);
      transform(sums, row.result, rows.value_size, [&](Floats sum) { return hn::Mul(sum, factor); });
    } else {
      const bool is_zero = zeroes || (row.total == 0 && rows.attention.zeroes_hidden_rows);
      std::fill_n(row.result, rows.value_size, is_zero ? 0 : std::numeric_limits<float>::quiet_NaN());
    }
    sums += rows.sum_step;
  }
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(begin_rows);
HWY_EXPORT(add_keys);
HWY_EXPORT(finish_rows);

void begin_rows(const QueryRows& rows) { HWY_DYNAMIC_DISPATCH(begin_rows)(rows); }
void add_keys(const QueryRows& rows, Interval tile, const KeyBlock& block) {
  HWY_DYNAMIC_DISPATCH(add_keys)(rows, tile, block);
}
void finish_rows(const QueryRows& rows) { HWY_DYNAMIC_DISPATCH(finish_rows)(rows); }

}  // namespace lamina::kernels
#endif
