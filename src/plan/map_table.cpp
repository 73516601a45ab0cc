#include "plan/map_table.h"

namespace lamina::plan {
namespace {

bool same_use(const ops::AxisUse& a, const ops::AxisUse& b) {
  // With this binding, a new field cannot be forgotten.
  const auto& [kind, edge, axis, axis_end, input_begin, input_end, stride, first, last, divisor, block] = a;
  return kind == b.kind && edge == b.edge && axis == b.axis && axis_end == b.axis_end &&
         input_begin == b.input_begin && input_end == b.input_end && stride == b.stride && first == b.first &&
         last == b.last && divisor == b.divisor && block == b.block;
}

}  // namespace

size_t MapTable::Entry::hash() const {
  size_t sum = outline.whole_axes;
  for (size_t index = 0; index < list_count(); ++index) {
    sum = 3 * sum + 1;
    for (const ops::AxisUse& use : list(index)) {
      sum = 33 * sum + static_cast<size_t>(use.kind) + 8 * static_cast<std::uint8_t>(use.axis) +
            static_cast<size_t>(use.last);
    }
  }
  return sum;
}

bool MapTable::Entry::operator==(const Entry& other) const {
  if (outline != other.outline) return false;
  for (size_t index = 0; index < list_count(); ++index) {
    const std::span<const ops::AxisUse> own = list(index);
    const std::span<const ops::AxisUse> others = other.list(index);
    if (own.size() != others.size()) return false;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (!same_use(own[axis], others[axis])) return false;
    }
  }
  return true;
}

const ops::AxisMap* MapTable::map_of(const ops::PlannedOperator& op, const ops::Operands& operands) {
  Entry entry(operands);
  op.map_axes(operands, entry.map);
  for (int axis = 0; axis < operands.outputs[0].rank(); ++axis)
    entry.outline.whole_axes |= static_cast<std::uint32_t>(entry.map.is_whole(axis)) << axis;
  return &entries_.insert(entry).first->map;
}

}  // namespace lamina::plan
