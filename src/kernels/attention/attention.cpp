#include "kernels/attention/attention.h"

#include <limits>
#include <numeric>

#include "kernels/attention/running_softmax.h"
#include "kernels/dense/strip.h"
#include "kernels/dense/weights.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

constexpr int64_t kFewRows = 6;
// A block of keys and values stays in L2. It is packed again for each pass, so passes are long.
constexpr int64_t kBlockFloats = 32 * 1024;
constexpr Interval kBlockKeys{64, 256};
constexpr int64_t kPassFloats = 96 * 1024;
constexpr Interval kPassRows{96, 768};

int64_t from_end(const View& view, int place) { return view.shape[view.rank() - place]; }
int64_t heads_sharing(const Attention& attention, const View& shared) {
  return from_end(attention.q, 3) / from_end(shared, 3);
}

/// The size of equal parts of `total` that are at most about `limit`, and multiples of `grain`.
int64_t even_part(int64_t total, int64_t limit, int64_t grain) {
  return total == 0 ? grain : round_up(ceil_div(total, ceil_div(total, limit)), grain);
}

/// How the work is cut. The blocks of keys affect rounding, so they follow from the whole shape alone.
struct Blocking {
  Blocking(const Attention& attention, BoxSpan box)
      : keys(from_end(attention.k, 2)),
        size(from_end(attention.q, 1)),
        value_size(from_end(attention.v, 1)),
        query_step(round_up(size, kPanel)),
        sum_step(round_up(value_size, kPanel)),
        packs_keys(!has_few_rows(attention)),
        group_rows(box[box.size() - 3].size() *
                   std::min(box[box.size() - 2].size(), heads_per_group(attention))) {
    const int64_t floats = query_step + sum_step;
    block_keys = even_part(keys, std::clamp(kBlockFloats / floats, kBlockKeys.begin, kBlockKeys.end), kPanel);
    pass_rows = std::min(group_rows, std::clamp(kPassFloats / floats / kScoreRows * kScoreRows,
                                                kPassRows.begin, kPassRows.end));
  }

  int64_t packed_key_floats() const { return packs_keys ? block_keys * size : 0; }
  int64_t scratch_bytes() const {
    const int64_t floats =
        pass_rows * (query_step + sum_step) + block_keys * (kScoreRows + sum_step) + packed_key_floats();
    return floats * int64_t{sizeof(float)} + pass_rows * int64_t{sizeof(QueryRow)};
  }

  int64_t keys;
  int64_t size;
  int64_t value_size;
  int64_t query_step;
  int64_t sum_step;
  bool packs_keys;
  int64_t group_rows;  ///< The most rows of the box that share keys and values.
  int64_t block_keys;
  int64_t pass_rows;  ///< The most rows that go over the keys together.
};

/// Computes a box, in passes of some rows over all their keys.
class Passes {
 public:
  Passes(const Attention& attention, BoxSpan box, std::byte* scratch)
      : attention_(attention),
        box_(box),
        blocking_(attention, box),
        head_axis_(attention.q.rank() - 3),
        queries_(reinterpret_cast<float*>(scratch)),
        sums_(queries_ + blocking_.pass_rows * blocking_.query_step),
        scores_(sums_ + blocking_.pass_rows * blocking_.sum_step),
        packed_values_(scores_ + kScoreRows * blocking_.block_keys),
        packed_keys_(packed_values_ + blocking_.block_keys * blocking_.sum_step),
        rows_(reinterpret_cast<QueryRow*>(packed_keys_ + blocking_.packed_key_floats())) {
    for (const View& mask : attention.masks)
      mask_strides_.push_back(broadcast_strides(mask, attention.q.rank()));
  }

  void run() {
    const BoxSpan batch = box_.first(head_axis_);
    const Interval heads = box_[head_axis_ + 1];
    const int64_t group = heads_per_group(attention_);
    for (int64_t item = 0; item < volume(batch); ++item) {
      Dims index(batch.size());
      int64_t rest = item;
      for (size_t axis = batch.size(); axis-- > 0; rest /= batch[axis].size()) {
        index[axis] = batch[axis].begin + rest % batch[axis].size();
      }
      for (int64_t head = heads.begin / group * group; head < heads.end; head += group) {
        run_group(index, intersect(heads, {head, head + group}));
      }
    }
  }

 private:
  /// The start of one item of the batch.
  std::byte* item_of(const View& view, DimSpan index) const {
    const int missing = attention_.q.rank() - view.rank();
    int64_t offset = 0;
    for (int axis = 0; axis < view.rank() - 3; ++axis) {
      if (view.shape[axis] != 1) offset += index[missing + axis] * view.strides[axis];
    }
    return view.origin + offset * size_of(view.dtype);
  }

  const float* matrix_of(const View& view, DimSpan index, int64_t head) const {
    return reinterpret_cast<const float*>(item_of(view, index)) +
           head / heads_sharing(attention_, view) * view.strides[view.rank() - 3];
  }

  void run_group(DimSpan index, Interval heads) {
    const auto* const q = reinterpret_cast<const float*>(item_of(attention_.q, index));
    auto* const y = reinterpret_cast<float*>(item_of(attention_.y, index));
    const float* const k = matrix_of(attention_.k, index, heads.begin);
    const float* const v = matrix_of(attention_.v, index, heads.begin);
    std::array<const std::byte*, kMaxScoreMasks> masks{};
    std::array<int64_t, kMaxScoreMasks> head_bytes{};
    std::array<int64_t, kMaxScoreMasks> query_bytes{};
    for (size_t i = 0; i < mask_strides_.size(); ++i) {
      masks[i] = item_of(attention_.masks[i], index);
      head_bytes[i] = mask_strides_[i][head_axis_] * size_of(attention_.masks[i].dtype);
      query_bytes[i] = mask_strides_[i][head_axis_ + 1] * size_of(attention_.masks[i].dtype);
    }

    const DimSpan q_strides = attention_.q.strides.subspan(head_axis_);
    const DimSpan y_strides = attention_.y.strides.subspan(head_axis_);
    const Interval queries = box_[head_axis_];
    const int64_t pass_rows = std::min(
        blocking_.pass_rows, even_part(queries.size() * heads.size(), blocking_.pass_rows, kScoreRows));
    int64_t count = 0;
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      for (int64_t head = heads.begin; head < heads.end; ++head) {
        QueryRow& row = rows_[count++];
        row.query = q + head * q_strides[0] + query * q_strides[1];
        row.result = y + query * y_strides[0] + head * y_strides[1];
        for (size_t i = 0; i < mask_strides_.size(); ++i) {
          row.masks[i] = masks[i] + head * head_bytes[i] + query * query_bytes[i];
        }
        row.visible_keys = visible_keys(row, query);
        row.largest = sink_of(head);
        if (count == pass_rows) run_pass(std::exchange(count, 0), k, v);
      }
    }
    if (count > 0) run_pass(count, k, v);
  }

  Interval visible_keys(const QueryRow& row, int64_t query) const {
    Interval keys{0, blocking_.keys};
    if (attention_.causal_offset)
      keys.end = std::clamp(*attention_.causal_offset, -query - 1, blocking_.keys - query - 1) + query + 1;
    for (size_t i = 0; i < attention_.mask_rules.size(); ++i) {
      const MaskRule::Kind kind = attention_.mask_rules[i].kind;
      if (kind != MaskRule::Kind::begin && kind != MaskRule::Kind::end) continue;
      const int64_t bound = *reinterpret_cast<const int64_t*>(row.masks[i]);
      (kind == MaskRule::Kind::begin ? keys.begin : keys.end) = std::clamp(bound, keys.begin, keys.end);
    }
    return keys;
  }

  float sink_of(int64_t head) const {
    const View& sinks = attention_.sinks;
    return sinks ? sinks.data<float>()[head * sinks.strides[0]] : -std::numeric_limits<float>::infinity();
  }

  void run_pass(int64_t count, const float* k, const float* v) const {
    const QueryRows rows{attention_,     {rows_, static_cast<size_t>(count)},
                         blocking_.size, blocking_.value_size,
                         queries_,       blocking_.query_step,
                         sums_,          blocking_.sum_step,
                         scores_,        blocking_.block_keys};
    begin_rows(rows);
    Interval keys{blocking_.keys, 0};
    for (const QueryRow& row : rows.rows) {
      keys = {std::min(keys.begin, row.visible_keys.begin), std::max(keys.end, row.visible_keys.end)};
    }
    const int64_t step = blocking_.block_keys;
    for (int64_t first = keys.begin / step * step; first < keys.end; first += step) {
      const KeyBlock block = key_block({first, std::min(first + step, keys.end)}, k, v);
      for (int64_t row = 0; row < count; row += kScoreRows) {
        add_keys(rows, {row, std::min(row + kScoreRows, count)}, block);
      }
    }
    finish_rows(rows);
  }

  KeyBlock key_block(Interval range, const float* k, const float* v) const {
    const DimSpan k_strides = attention_.k.strides.last(2);
    const DimSpan v_strides = attention_.v.strides.last(2);
    k += range.begin * k_strides[0];
    v += range.begin * v_strides[0];
    KeyBlock block{.range = range};
    if (blocking_.packs_keys) {
      block.packed_keys = pack(k, {blocking_.size, k_strides[1]}, {range.size(), k_strides[0]}, packed_keys_);
    } else {
      block.keys = k;
      block.key_step = k_strides[0];
    }
    if (blocking_.packs_keys || v_strides[1] != 1 || blocking_.value_size % kPanel != 0) {
      block.values =
          pack(v, {range.size(), v_strides[0]}, {blocking_.value_size, v_strides[1]}, packed_values_);
    } else {
      block.values = {v, v_strides[0], kPanel};
    }
    return block;
  }

  static Panels pack(const float* from, Weights::TapAxis rows, Weights::TapAxis columns, float* to) {
    const Weights matrix{.data = reinterpret_cast<const std::byte*>(from),
                         .columns = columns.count,
                         .channels = rows.count,
                         .column_stride = columns.stride,
                         .channel_stride = rows.stride};
    pack_block(matrix, 0, {0, rows.count}, {0, columns.count}, to, rows.count * kPanel);
    return {to, kPanel, rows.count * kPanel};
  }

  const Attention& attention_;
  BoxSpan box_;
  Blocking blocking_;
  int head_axis_;  ///< Of `q`. In `y` the queries stand there.
  SmallVector<Dims, kMaxScoreMasks> mask_strides_;
  // The parts of the scratch space.
  float* queries_;
  float* sums_;
  float* scores_;
  float* packed_values_;
  float* packed_keys_;
  QueryRow* rows_;
};

}  // namespace

int64_t heads_per_group(const Attention& attention) {
  return std::gcd(heads_sharing(attention, attention.k), heads_sharing(attention, attention.v));
}

bool has_few_rows(const Attention& attention) {
  return from_end(attention.q, 2) * heads_per_group(attention) <= kFewRows;
}

AttentionCost attention_cost(const Attention& attention, BoxSpan box) {
  const Blocking blocking(attention, box);
  const auto rows = static_cast<double>(volume(box.first(box.size() - 1)));
  const auto keys = static_cast<double>(blocking.keys);
  const auto floats = static_cast<double>(blocking.size + blocking.value_size);
  const double per_score =
      floats / (blocking.packs_keys ? 15 : 8) + 1.2 + 0.2 * static_cast<double>(attention.masks.size());
  const double passes = rows / static_cast<double>(std::max<int64_t>(blocking.pass_rows, 1));
  const double per_pass = 300 + keys * floats * (blocking.packs_keys ? 0.5 : 0.15);
  return {.flops = 2 * rows * keys * floats,
          .cycles = rows * (keys * per_score + 50 + floats / 2) + passes * per_pass,
          .scratch_bytes = blocking.scratch_bytes()};
}

void attend(const Attention& attention, BoxSpan box, std::byte* scratch) {
  Passes(attention, box, scratch).run();
}

}  // namespace lamina::kernels
