#include "ops/data/selection.h"

#include <cstring>

#include "kernels/copy.h"

namespace lamina::ops::data {

void Selection::infer(Inference& node) {
  check(node);
  std::vector<Tensor> constants(node.input_count());
  for (size_t index = 0; index < constants.size(); ++index) {
    if (!node.has_input(index)) continue;
    constants[index] = small_constant(node.input(index));
    if (!constants[index]) return infer_shapes(node);
  }
  const std::vector<Tensor> results = compute(constants);
  for (size_t index = 0; index < node.output_count(); ++index) node.output(index) = Type::of(results[index]);
}

void Selection::run(const DynamicCall& call) const {
  std::vector<Tensor> inputs;
  for (const Data& input : call.inputs) inputs.push_back(input.tensor);
  std::vector<Tensor> results = compute(inputs);
  for (size_t index = 0; index < call.outputs.size(); ++index)
    call.outputs[index].tensor = std::move(results[index]);
}

Expr size_between(Inference& node, std::string_view why, int64_t least, Expr most) {
  return sym::proven(less_equal(most, least)) ? least : node.surroundings().new_size(why, least, most);
}

Tensor small_constant(const Type& type) {
  const Tensor& constant = type.constant;
  return constant && constant.size() <= kMaxTrackedElements ? kernels::contiguous(constant) : Tensor();
}

Slicing::Slicing(Inference& node) {
  if (node.attributes().has("axis")) axis_ = Inference::axis(node.attributes().get_int("axis"), node.rank(0));
}

Slicing::Extents Slicing::extents(const Tensor& tensor) const {
  if (!axis_) return {1, tensor.size(), 1};
  const DimSpan shape = tensor.shape();
  return {checked_product(shape.first(*axis_)), shape[*axis_], checked_product(shape.subspan(*axis_ + 1))};
}

Expr Slicing::count(const Shape& shape) const { return axis_ ? shape[*axis_] : sym::product(shape); }

Shape Slicing::shape(Shape whole, Expr count) const {
  if (!axis_) whole.resize(1);
  whole[axis_.value_or(0)] = count;
  return whole;
}

Tensor Slicing::take(const Tensor& tensor, DimSpan positions) const {
  std::vector<int64_t> shape = axis_ ? tensor.shape() : std::vector<int64_t>(1);
  shape[axis_.value_or(0)] = std::ssize(positions);
  Tensor result(tensor.dtype(), std::move(shape));
  if (result.size() == 0) return result;
  const Extents from = extents(tensor);
  const int64_t bytes = from.inner * size_of(tensor.dtype());
  auto* to = result.data<std::byte>();
  for (int64_t outer = 0; outer < from.outer; ++outer) {
    const std::byte* slices = tensor.data<std::byte>() + outer * from.slices * bytes;
    for (const int64_t position : positions) {
      std::memcpy(to, slices + position * bytes, static_cast<size_t>(bytes));
      to += bytes;
    }
  }
  return result;
}

}  // namespace lamina::ops::data
