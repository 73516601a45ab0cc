#include "ops/quantized/rules.h"

#include <numeric>

#include "ops/layout/rules.h"
#include "ops/registry.h"

namespace lamina::ops::quantized {

void check_dtype(const Inference& node, size_t index, std::string_view name,
                 std::initializer_list<DType> allowed) {
  if (!node.has_input(index) || std::find(allowed.begin(), allowed.end(), node.dtype(index)) != allowed.end())
    return;
  std::string names;
  for (const DType dtype : allowed) names += text("{}{}", names.empty() ? "" : " or ", name_of(dtype));
  fail<ModelError>("{} must be {}, not {}", name, names, name_of(node.dtype(index)));
}

void check_bytes(const Inference& node, size_t index, size_t zero, std::string_view name) {
  check_dtype(node, index, name, {DType::int8, DType::uint8});
  check_dtype(node, zero, text("the zero point of {}", name), {node.dtype(index)});
}

void require_fits(Inference& node, const Shape& shape, const Shape& target, std::string_view name) {
  if (shape.size() > target.size())
    fail<ModelError>("{} has the shape {}, which does not fit {}", name, shape_text(shape),
                     shape_text(target));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    node.require(
        logical_or(equal(shape[axis], 1), equal(shape[axis], target[axis + target.size() - shape.size()])),
        text("{} must fit the tensor that it goes with", name));
  }
}

void require_single(Inference& node, size_t index, std::string_view name) {
  if (node.has_input(index)) layout::require_one_element(node, index, name);
}

Inference::Result infer_as(Inference& node, const std::string& op, std::span<const Type* const> inputs,
                           const Attributes& attributes) {
  const Node inner{op, node.node().label, ValueIds(inputs.size(), 0), node.node().outputs, attributes};
  Inference::Result result =
      Inference(inner, inputs, node.surroundings()).apply(*registry().find(op)->make());
  if (result.blocked)
    fail<UnsupportedError>("Lamina cannot tell the shape of the {} that is a part of it", op);
  node.runs_only_if(result.unsupported.empty(), result.unsupported);
  return result;
}

Inference::Result infer_as(Inference& node, const std::string& op, std::span<const Shape> shapes,
                           const Attributes& attributes) {
  std::vector<Type> types;
  std::vector<const Type*> inputs;
  types.reserve(shapes.size());
  for (const Shape& shape : shapes)
    inputs.push_back(&types.emplace_back(Type::tensor(DType::float32, shape)));
  return infer_as(node, op, inputs, attributes);
}

std::vector<int64_t> channel_order(size_t rank, bool to_last) {
  if (rank < 3) fail<ModelError>("the input needs at least 3 axes, but it has {}", rank);
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_last ? order.begin() + 2 : order.end() - 1, order.end());
  return order;
}

Shape permuted(const Shape& shape, const std::vector<int64_t>& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

ValueId with_shape(Builder& builder, ValueId value, const Shape& shape) {
  return value == kNoValue || builder.type(value).shape == shape ? value : builder.reshape(value, shape);
}

ValueId with_dtype(Builder& builder, ValueId value, DType dtype) {
  if (value == kNoValue || builder.type(value).dtype == dtype) return value;
  return builder.add("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

}  // namespace lamina::ops::quantized
