#include "ops/layout/rules.h"

#include <numeric>

namespace lamina::ops::layout {
namespace {

void check_integers(const Inference& node, size_t index, std::string_view name) {
  if (!is_integer(node.dtype(index))) {
    fail<ModelError>("'{}' must hold integers, not {}", name, name_of(node.dtype(index)));
  }
}

}  // namespace

Shape list_input(Inference& node, size_t index, std::string_view name) {
  check_integers(node, index, name);
  if (node.rank(index) > 1) {
    fail<ModelError>("'{}' must be a list, but has shape {}", name, shape_text(node.shape(index)));
  }
  return Shape(node.ints(index));
}

Shape list_input(Inference& node, size_t index, std::string_view name, size_t length) {
  Shape list = list_input(node, index, name);
  if (list.size() != length) fail<ModelError>("'{}' has {} entries, but needs {}", name, list.size(), length);
  return list;
}

Expr int_input(Inference& node, size_t index, std::string_view name) {
  return list_input(node, index, name, 1)[0];
}

void require_one_element(Inference& node, size_t index, std::string_view name) {
  for (const Expr dim : node.shape(index)) node.require(equal(dim, 1), text("'{}' must be one value", name));
}

Axes distinct_axes(DimSpan axes, int rank) {
  Axes result;
  for (const int64_t given : axes) {
    const int axis = Inference::axis(given, rank);
    if (std::find(result.begin(), result.end(), axis) != result.end()) {
      fail<ModelError>("axis {} appears twice in {}", axis, list_text(axes));
    }
    result.push_back(axis);
  }
  return result;
}

Axes first_axes(size_t count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes axes_attribute(const Inference& node, int rank) {
  const std::vector<int64_t> axes = node.attributes().get_ints("axes");
  return axes.empty() ? first_axes(rank) : distinct_axes(axes, rank);
}

size_t choice_index(const Attributes& attributes, std::string_view name,
                    std::initializer_list<std::string_view> names) {
  const std::string value = attributes.get_string(name, *names.begin());
  const auto* found = std::find(names.begin(), names.end(), value);
  if (found == names.end()) {
    const std::vector<std::string> known(names.begin(), names.end());
    fail<ModelError>("attribute '{}' is '{}', but must be one of {}", name, value, join(known));
  }
  return static_cast<size_t>(found - names.begin());
}

Expr same_dim(Inference& node, Expr a, Expr b, std::string_view why) {
  node.require(equal(a, b), why);
  return b.is_constant() ? b : a;
}

Expr has_no_elements(std::span<const Expr> shape) {
  Expr empty = 0;
  for (const Expr dim : shape) empty = logical_or(empty, equal(dim, 0));
  return empty;
}

std::optional<Extremes> extremes_of(const Type& type) {
  if (type.extremes || !is_integer(type.dtype)) return type.extremes;
  const std::optional<Elements> elements = elements_of(type);
  if (!elements || elements->empty()) return {};
  Extremes extremes{elements->front().numerator, elements->front().numerator};
  for (const Element& element : *elements) {
    extremes = {min(extremes.min, element.numerator), max(extremes.max, element.numerator)};
  }
  return extremes;
}

void keep_all_elements(Inference& node, const Operator& op) {
  node.move_elements(op);
  Type& output = node.output(0);
  if (!output.elements && !output.constant) output.extremes = extremes_of(node.input(0));
}

void map_same_axes(AxisMap& map, size_t input) {
  int axis = 0;
  for (AxisUse& use : map.input(input)) use = AxisUse::same(axis++);
}

ValueId narrow(Builder& builder, ValueId value, int axis, Expr start, Expr length) {
  return builder.add("lamina.Narrow", {value, builder.ints(Shape{start, length})}, {{"axis", int64_t{axis}}});
}

ValueId reshaped_from(const Builder& builder, ValueId value) {
  const Node* producer = builder.producer(value);
  return producer != nullptr && producer->op == "Reshape" ? producer->inputs[0] : kNoValue;
}

ValueId transpose(Builder& builder, ValueId value, std::vector<int64_t> permutation) {
  if (std::is_sorted(permutation.begin(), permutation.end())) return value;
  return builder.add("Transpose", {value}, {{"perm", std::move(permutation)}});
}

}  // namespace lamina::ops::layout
