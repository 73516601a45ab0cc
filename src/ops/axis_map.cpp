#include "ops/axis_map.h"

#include <utility>

#include "base/error.h"

namespace lamina::ops {

AxisMap::AxisMap(const Operands& operands) : input_count_(operands.inputs.size()) {
  starts_.resize(input_count_ + operands.outputs.size(), boost::container::default_init);
  std::int32_t* start = starts_.data();
  std::int32_t count = 0;
  for (const View& view : operands.inputs) *start++ = std::exchange(count, count + view.rank());
  for (const View& view : operands.outputs.subspan(1)) *start++ = std::exchange(count, count + view.rank());
  *start = count;
  uses_.resize(static_cast<size_t>(count), boost::container::default_init);
}

void AxisMap::broadcast(const Operands& operands, size_t index) {
  if (!operands.has_input(index)) return;
  const View& view = operands.inputs[index];
  const int shift = operands.outputs[0].rank() - view.rank();
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == operands.outputs[0].shape[axis + shift]) {
      input(index)[axis] = AxisUse::same(axis + shift);
    }
  }
}

void AxisMap::reshape(const Operands& operands, size_t index) {
  const DimSpan from = operands.inputs[index].shape;
  const DimSpan to = operands.outputs[0].shape;
  size_t in = 0;
  size_t out = 0;
  while (in < from.size() && out < to.size()) {
    if (from[in] == to[out]) {
      input(index)[in++] = AxisUse::same(static_cast<int>(out++));
    } else if (from[in] == 1) {
      ++in;
    } else if (to[out] == 1) {
      ++out;
    } else {
      AxisUse use{.kind = AxisUse::Kind::reshape,
                  .axis = static_cast<std::int8_t>(out),
                  .input_begin = static_cast<std::int8_t>(in)};
      int64_t read = from[in++];
      int64_t written = to[out++];
      while (read != written) {
        LAMINA_ASSERT(read < written ? in < from.size() : out < to.size());
        if (read < written) {
          read *= from[in++];
        } else {
          written *= to[out++];
        }
      }
      use.axis_end = static_cast<std::int8_t>(out);
      use.input_end = static_cast<std::int8_t>(in);
      std::fill(input(index).begin() + use.input_begin, input(index).begin() + use.input_end, use);
    }
  }
}

}  // namespace lamina::ops
