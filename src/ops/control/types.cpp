#include "ops/control/types.h"

namespace lamina::ops::control {

std::optional<Shape> Locals::hide(std::optional<Shape> shape) const {
  if (shape)
    std::replace_if(
        shape->begin(), shape->end(), [&](Expr dim) { return occur_in(dim); }, kVaries);
  return shape;
}

std::vector<Type> input_types(const Inference& node, size_t begin) {
  std::vector<Type> types;
  for (size_t index = begin; index < node.input_count(); ++index) types.push_back(node.input(index));
  return types;
}

std::optional<Expr> scalar_of(const Inference& node, size_t input) {
  const Type& type = node.input(input);
  if (!type.is_tensor() || is_float(type.dtype))
    fail<ModelError>("input {} must be one integer or bool", input);
  const std::optional<Elements> elements = elements_of(type);
  if (!elements) return std::nullopt;
  if (elements->size() != 1)
    fail<ModelError>("input {} must have one element, not {}", input, elements->size());
  return elements->front().numerator;
}

std::optional<Shape> common_shape(const std::optional<Shape>& a, const std::optional<Shape>& b) {
  if (!a || !b || a->size() != b->size()) return std::nullopt;
  Shape shape = *a;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != (*b)[axis]) shape[axis] = kVaries;
  }
  return shape;
}

DType common_dtype(DType a, DType b) {
  if (a != b && a != DType::undefined && b != DType::undefined) {
    fail<ModelError>("a value is {} in one place and {} in another", name_of(a), name_of(b));
  }
  return a != DType::undefined ? a : b;
}

Type sequence_of(DType dtype, std::vector<Type> items) {
  Type type{.dtype = dtype, .shape = items.empty() ? std::nullopt : items[0].shape};
  for (const Type& item : items) {
    if (!item.is_tensor()) fail<ModelError>("a sequence can only hold tensors");
    type.dtype = common_dtype(type.dtype, item.dtype);
    type.shape = common_shape(type.shape, item.shape);
  }
  const Expr length = std::ssize(items);
  type.sequence = std::make_shared<const Type::Sequence>(Type::Sequence{length, std::move(items)});
  return type;
}

Type sequence_of(DType dtype, std::optional<Shape> item_shape, Expr length) {
  return {.dtype = dtype,
          .shape = std::move(item_shape),
          .sequence = std::make_shared<const Type::Sequence>(Type::Sequence{length})};
}

bool holds_nothing(const Type& type) {
  return (type.sequence && type.sequence->length == 0) || (type.present && sym::refuted(*type.present));
}

Type unpacked(Inference& node, const Type& container) {
  Type type{.dtype = container.dtype, .shape = container.shape};
  if (!type.shape) return type;
  for (Expr& dim : *type.shape) {
    if (dim == kVaries) dim = node.surroundings().new_size("it varies with the tensor that is taken");
  }
  return type;
}

}  // namespace lamina::ops::control
