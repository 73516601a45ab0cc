#include "kernels/attention/linear_attention.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/linear_attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 4;
constexpr int64_t kColumns = kVectors * kFloatLanes;
static_assert(kStateColumns % kColumns == 0);

/// Elements along the last axis of a view.
struct Line {
  float* data;
  int64_t step;

  float& operator[](int64_t index) const { return data[index * step]; }
};

Line line_at(const View& view, std::initializer_list<int64_t> index) {
  float* data = view.data<float>();
  for (size_t axis = 0; axis < index.size(); ++axis) data += index.begin()[axis] * view.strides[axis];
  return {data, view.strides.back()};
}

/// Some columns of one head's state, which stay in L1 through all the steps.
class Strip {
 public:
  Strip(const LinearAttention& attention, int64_t item, int64_t head, Interval columns, float* state)
      : attention_(attention),
        item_(item),
        head_(head),
        columns_(columns),
        size_(attention.k.shape[3]),
        state_(state) {}

  void run() const {
    std::fill_n(state_, size_ * kColumns, 0.0F);
    for (int64_t i = 0; attention_.past && i < size_; ++i)
      read(line_at(attention_.past, {item_, head_, i}), row(i));
    for (int64_t step = 0; step < attention_.k.shape[1]; ++step) {
      update(step);
      for (int64_t query = 0; attention_.y && query < attention_.q.shape[3]; ++query) answer(step, query);
    }
    for (int64_t i = 0; i < size_; ++i) write(row(i), line_at(attention_.state, {item_, head_, i}));
  }

 private:
  float* row(int64_t index) const { return state_ + index * kColumns; }

  void read(Line from, float* to) const {
    for (int64_t i = 0; i < columns_.size(); ++i) to[i] = from[columns_.begin + i];
  }
  void write(const float* from, Line to) const {
    for (int64_t i = 0; i < columns_.size(); ++i) to[columns_.begin + i] = from[i];
  }

  /// The sum of the rows, each times `weight(row)`. Even and odd rows go apart, to hide the latency.
  template <class Weight>
  HWY_INLINE void combine_rows(Weight weight, Floats (&sums)[kVectors]) const {
    Floats odd[kVectors];
    LAMINA_UNROLLED(v, kVectors) sums[v] = odd[v] = splat(0);
    const auto add_row = [&](int64_t index, Floats(&to)[kVectors]) {
      const Floats factor = splat(weight(index));
      LAMINA_UNROLLED(v, kVectors) to[v] = hn::MulAdd(factor, load(row(index) + v * kFloatLanes), to[v]);
    };
    for (int64_t i = 0; i + 1 < size_; i += 2) {
      add_row(i, sums);
      add_row(i + 1, odd);
    }
    if (size_ % 2 != 0) add_row(size_ - 1, sums);
    LAMINA_UNROLLED(v, kVectors) sums[v] = hn::Add(sums[v], odd[v]);
  }

  void update(int64_t step) const {
    float one = 1;
    const Line key = line_at(attention_.k, {item_, step, head_});
    const Line decay = attention_.decay ? line_at(attention_.decay, {item_, step, head_}) : Line{&one, 0};
    float given[kColumns] = {};
    read(line_at(attention_.v, {item_, step, head_}), given);
    Floats value[kVectors];
    LAMINA_UNROLLED(v, kVectors) value[v] = load(given + v * kFloatLanes);
    if (attention_.beta) {
      Floats known[kVectors];
      combine_rows([&](int64_t i) { return key[i] * decay[i]; }, known);
      const Floats rate = splat(line_at(attention_.beta, {item_, step})[head_]);
      LAMINA_UNROLLED(v, kVectors) value[v] = hn::Mul(rate, hn::Sub(value[v], known[v]));
    }
    float* const end = row(size_);
    int64_t i = 0;
    for (float* to = state_; to != end; to += kColumns, ++i) {
      const Floats kept = splat(decay[i]);
      const Floats factor = splat(key[i]);
      LAMINA_UNROLLED(v, kVectors) {
        store(hn::MulAdd(factor, value[v], hn::Mul(kept, load(to + v * kFloatLanes))), to + v * kFloatLanes);
      }
    }
  }

  void answer(int64_t step, int64_t query) const {
    const Line q = line_at(attention_.q, {item_, step, head_, query});
    Floats sums[kVectors];
    combine_rows([&](int64_t i) { return q[i]; }, sums);
    float result[kColumns];
    LAMINA_UNROLLED(v, kVectors) store(hn::Mul(sums[v], splat(attention_.scale)), result + v * kFloatLanes);
    write(result, line_at(attention_.y, {item_, step, head_, query}));
  }

  const LinearAttention& attention_;
  int64_t item_;
  int64_t head_;
  Interval columns_;
  int64_t size_;
  float* state_;  ///< `size_` rows of kColumns.
};

}  // namespace

void attend_linearly(const LinearAttention& attention, BoxSpan box, std::byte* scratch) {
  for (int64_t item = box[0].begin; item < box[0].end; ++item) {
    for (int64_t head = box[1].begin; head < box[1].end; ++head) {
      for (int64_t column = box[3].begin; column < box[3].end; column += kColumns) {
        const Interval columns{column, std::min(column + kColumns, box[3].end)};
        Strip(attention, item, head, columns, reinterpret_cast<float*>(scratch)).run();
      }
    }
  }
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(attend_linearly);

void attend_linearly(const LinearAttention& attention, BoxSpan box, std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(attend_linearly)(attention, box, scratch);
}

}  // namespace lamina::kernels
#endif
