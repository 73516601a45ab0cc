#include "kernels/layout/pad.h"

#include "kernels/copy.h"

namespace lamina::kernels {
namespace {

/// `length` output indices that read the input from `source` on, in steps of `step`, `repeats` times over.
struct Stretch {
  int64_t source;
  int64_t step;
  int64_t length;
  int64_t repeats = 1;
};

/// The longest stretch at the start of `range`.
Stretch first_stretch(Interval range, const PadAxis& axis, PadMode mode) {
  const Interval kept = axis.kept;
  const int64_t size = kept.size();
  const int64_t at = range.begin - axis.shift - kept.begin;
  const auto up_to = [&](int64_t length) { return std::min(length, range.size()); };
  if (size == 1) return {kept.begin, 0, range.size()};
  if (mode == PadMode::wrap) {
    const int64_t phase = floor_mod(at, size);
    return {kept.begin + phase, 1, up_to(size - phase),
            phase == 0 ? std::max<int64_t>(range.size() / size, 1) : 1};
  }
  if (mode == PadMode::reflect) {
    const int64_t period = 2 * (size - 1);
    const int64_t phase = floor_mod(at, period);
    if (phase < size - 1) return {kept.begin + phase, 1, up_to(size - phase)};
    return {kept.begin + period - phase, -1, up_to(period - phase)};
  }
  if (at < 0) return {kept.begin, 0, up_to(-at)};
  if (at >= size) return {kept.end - 1, 0, range.size()};
  return {kept.begin + at, 1, up_to(size - at)};
}

/// Copies each combination of one stretch an axis. An axis becomes two: the repeats, and the stretch.
class BorderCopier {
 public:
  BorderCopier(const View& from, const View& to, BoxSpan box, std::span<const PadAxis> axes, PadMode mode)
      : from_(from), to_(to), box_(box), axes_(axes), mode_(mode) {}

  void copy(size_t axis, int64_t from_offset, int64_t to_offset) {
    if (axis == box_.size()) {
      const int64_t size = size_of(to_.dtype);
      return copy_box({from_.origin + from_offset * size, to_.dtype, {}, {from_strides_.data(), 2 * axis}},
                      {to_.origin + to_offset * size, to_.dtype, {}, {to_strides_.data(), 2 * axis}},
                      {part_.data(), 2 * axis});
    }
    for (Interval range = box_[axis]; !range.empty();) {
      Stretch stretch = first_stretch(range, axes_[axis], mode_);
      if (2 * box_.size() > kMaxRank) stretch.repeats = 1;
      part_[2 * axis] = {0, stretch.repeats};
      part_[2 * axis + 1] = {0, stretch.length};
      from_strides_[2 * axis] = 0;
      from_strides_[2 * axis + 1] = stretch.step * from_.strides[axis];
      to_strides_[2 * axis] = stretch.length * to_.strides[axis];
      to_strides_[2 * axis + 1] = to_.strides[axis];
      copy(axis + 1, from_offset + stretch.source * from_.strides[axis],
           to_offset + range.begin * to_.strides[axis]);
      range.begin += stretch.repeats * stretch.length;
    }
  }

 private:
  const View& from_;
  const View& to_;
  BoxSpan box_;
  std::span<const PadAxis> axes_;
  PadMode mode_;
  std::array<Interval, 2 * kMaxRank> part_;
  std::array<int64_t, 2 * kMaxRank> from_strides_;
  std::array<int64_t, 2 * kMaxRank> to_strides_;
};

}  // namespace

void pad(const View& from, const View& to, BoxSpan box, std::span<const PadAxis> axes, PadMode mode,
         const void* value) {
  Box inside(box);
  if (mode == PadMode::constant) {
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const PadAxis& along = axes[axis];
      inside[axis] = intersect(box[axis], {along.kept.begin + along.shift, along.kept.end + along.shift});
    }
    fill_around(value, to, box, inside);
    if (is_empty(inside)) return;
  }
  BorderCopier(from, to, inside, axes, mode).copy(0, 0, 0);
}

}  // namespace lamina::kernels
