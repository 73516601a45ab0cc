#include "kernels/layout/select.h"

#include <bit>
#include <cmath>

#include "kernels/copy.h"
#include "kernels/layout/element_size.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

template <class T>
double to_double(T value) {
  return static_cast<double>(static_cast<std::conditional_t<kIsHalf<T>, float, T>>(value));
}

/// An unsigned number that sorts as the element does.
template <class T>
std::uint64_t sort_key(T element) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(element) ^ (std::is_signed_v<T> ? kSign : 0);
  } else {
    const double value = to_double(element) + 0.0;  // Turns -0 into 0.
    const auto bits = std::bit_cast<std::uint64_t>(value);
    return std::isnan(value) ? UINT64_MAX : bits ^ (value < 0 ? UINT64_MAX : kSign);
  }
}

/// Keeps the k smallest keys of a stream. Candidates gather in a buffer, which is cut back to k when full.
class Smallest {
 public:
  using Entry = std::pair<std::uint64_t, int64_t>;
  static int64_t capacity(int64_t k) { return checked_add(checked_mul(k, 2), 32); }

  Smallest(int64_t k, std::byte* scratch) : k_(k), entries_(reinterpret_cast<Entry*>(scratch)) {}

  template <class T>
  void offer_row(const std::byte* row, int64_t step, int64_t length, std::uint64_t flip) {
    const int64_t full = capacity(k_);
    for (int64_t i = 0; i < length; ++i) {
      const std::uint64_t key = sort_key(reinterpret_cast<const T*>(row)[i * step]) ^ flip;
      if (key > limit_) continue;
      entries_[count_++] = {key, i};
      if (count_ == full) cut();
    }
  }

  const Entry* sorted() {
    cut();
    std::sort(entries_, entries_ + k_);
    return entries_;
  }

 private:
  void cut() {
    std::nth_element(entries_, entries_ + k_ - 1, entries_ + count_);
    count_ = k_;
    limit_ = entries_[k_ - 1].first;
  }

  int64_t k_;
  Entry* entries_;
  int64_t count_ = 0;
  std::uint64_t limit_ = UINT64_MAX;
};

/// The box with only index 0 along one axis.
Box flattened(BoxSpan box, int axis) {
  Box result(box);
  result[axis] = {0, 1};
  return result;
}

}  // namespace

void keep_diagonals(const View& from, const View& to, BoxSpan box, Interval diagonals) {
  static constexpr int64_t kZero = 0;
  fill_box(&kZero, to, box);
  // The third operand is no tensor: its offset is the number of the diagonal.
  Dims numbering(box.size(), 0);
  numbering[box.size() - 2] = -1;
  numbering[box.size() - 1] = 1;
  const Rows<3> rows(box, {to.strides, from.strides, numbering});
  const Rows<3>::Offsets steps = rows.steps();
  visit_size(to.dtype, [&]<class T>(T) {
    constexpr int64_t kSize = sizeof(T);
    rows.for_each([&](const Rows<3>::Offsets& at) {
      const Interval ahead{diagonals.begin - at[2], diagonals.end - at[2]};
      Interval kept{0, rows.length()};
      if (steps[2] != 0) {
        kept = intersect(kept, steps[2] > 0 ? ahead : Interval{1 - ahead.end, 1 - ahead.begin});
      } else if (ahead.begin > 0 || ahead.end <= 0) {
        return;
      }
      if (kept.empty()) return;
      copy_row<T>(from.origin + (at[1] + kept.begin * steps[1]) * kSize, steps[1],
                  to.origin + (at[0] + kept.begin * steps[0]) * kSize, steps[0], kept.size());
    });
  });
}

void one_hot(const View& indices, const View& values, const View& to, BoxSpan box, int axis) {
  const int64_t size = size_of(to.dtype);
  fill_box(values.origin, to, box);
  Dims index_strides(indices.strides);
  index_strides.insert(index_strides.begin() + axis, 0);
  using Read = double (*)(const View&, int64_t);
  const Read read = visit_dtype(indices.dtype, []<class T>(T) -> Read {
    return [](const View& view, int64_t offset) { return std::trunc(to_double(view.data<T>()[offset])); };
  });
  const auto mark = [&](const Rows<2>::Offsets& at) {
    double index = read(indices, at[1]);
    if (index < 0) index += static_cast<double>(to.shape[axis]);
    if (!(index >= static_cast<double>(box[axis].begin) && index < static_cast<double>(box[axis].end)))
      return;
    std::memcpy(to.origin + (at[0] + static_cast<int64_t>(index) * to.strides[axis]) * size,
                values.origin + values.strides[0] * size, static_cast<size_t>(size));
  };
  Rows<2>(flattened(box, axis), {to.strides, index_strides}).for_each(mark, 0);
}

int64_t top_k_scratch_bytes(int64_t k) { return checked_mul(Smallest::capacity(k), sizeof(Smallest::Entry)); }

void top_k(const View& from, const View& values, const View& indices, BoxSpan box, int axis, bool largest,
           std::byte* scratch) {
  const int64_t k = values.shape[axis];
  const int64_t size = size_of(from.dtype);
  const auto offer_row = visit_dtype(from.dtype, []<class T>(T) { return &Smallest::offer_row<T>; });
  const auto rank_row = [&](const Rows<3>::Offsets& at) {
    const std::byte* row = from.origin + at[0] * size;
    Smallest smallest(k, scratch);
    (smallest.*offer_row)(row, from.strides[axis], from.shape[axis], largest ? UINT64_MAX : 0);
    const Smallest::Entry* best = smallest.sorted();
    for (int64_t i = 0; i < k; ++i) {
      std::memcpy(values.origin + (at[1] + i * values.strides[axis]) * size,
                  row + best[i].second * from.strides[axis] * size, static_cast<size_t>(size));
      if (indices) indices.data<int64_t>()[at[2] + i * indices.strides[axis]] = best[i].second;
    }
  };
  Rows<3>(flattened(box, axis), {from.strides, values.strides, indices ? indices.strides : values.strides})
      .for_each(rank_row, 0);
}

}  // namespace lamina::kernels
