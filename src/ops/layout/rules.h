#pragma once

#include "ops/builder.h"
#include "ops/inference.h"
#include "ops/operator.h"

// What the operators that move elements have in common.
namespace lamina::ops::layout {

using Axes = SmallVector<int>;

/// Consumes an input that is a list of integers. `name` is the input's name in messages.
Shape list_input(Inference& node, size_t index, std::string_view name);
/// The same, for a list of `length` integers.
Shape list_input(Inference& node, size_t index, std::string_view name, size_t length);
/// Consumes an input that is one integer.
Expr int_input(Inference& node, size_t index, std::string_view name);
/// Requires that an input has one element.
void require_one_element(Inference& node, size_t index, std::string_view name);

/// Checks that the axes are distinct and in range, and makes them non-negative.
Axes distinct_axes(DimSpan axes, int rank);
/// 0, 1, ..., count - 1.
Axes first_axes(size_t count);
/// The `axes` attribute, or all axes if there is none.
Axes axes_attribute(const Inference& node, int rank);

/// The position in `names` of a string attribute's value. The first name is the default.
size_t choice_index(const Attributes& attributes, std::string_view name,
                    std::initializer_list<std::string_view> names);
/// `names` are in the order of the enumerators.
template <class Enum>
Enum choice(const Attributes& attributes, std::string_view name,
            std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(choice_index(attributes, name, names));
}

/// Requires that two dims are equal, and returns the plainer.
Expr same_dim(Inference& node, Expr a, Expr b, std::string_view why);
/// The condition that a tensor of this shape has no elements.
Expr has_no_elements(std::span<const Expr> shape);

/// Those of an integer tensor, whether stated or found among its known elements.
std::optional<Extremes> extremes_of(const Type& type);
/// The value rule of an operator whose output, unless empty, holds each element of its first input.
void keep_all_elements(Inference& node, const Operator& op);

/// Each axis of the input goes with the same axis of the output.
void map_same_axes(AxisMap& map, size_t input);

/// Adds a view of the `length` indices from `start` along one axis. The caller has made sure that they exist.
ValueId narrow(Builder& builder, ValueId value, int axis, Expr start, Expr length);
/// The input of the Reshape that makes `value`, or kNoValue.
ValueId reshaped_from(const Builder& builder, ValueId value);
ValueId transpose(Builder& builder, ValueId value, std::vector<int64_t> permutation);

}  // namespace lamina::ops::layout
