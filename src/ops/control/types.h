#pragma once

#include "ops/inference.h"

// What the rules of control flow and containers share.
namespace lamina::ops::control {

/// In the shape of a sequence's items or of an optional: a dim that no formula gives.
inline constexpr int64_t kVaries = -1;

/// Tells the symbols made since its creation, which mean nothing outside the node, from earlier ones.
class Locals {
 public:
  explicit Locals(Inference& node) : first_(node.surroundings().context().symbol_count()) {}

  bool occur_in(Expr expr) const { return sym::latest_symbol(expr) >= first_; }
  /// The shape with kVaries for each dim in which they occur.
  std::optional<Shape> hide(std::optional<Shape> shape) const;

 private:
  sym::SymbolId first_;
};

/// The inputs from `begin` on. Throws ModelError if one is absent.
std::vector<Type> input_types(const Inference& node, size_t begin);

/// The only element of an integer or bool input, if it is known.
std::optional<Expr> scalar_of(const Inference& node, size_t input);

/// A shape that both have: unknown if the ranks differ, and kVaries where the dims do.
std::optional<Shape> common_shape(const std::optional<Shape>& a, const std::optional<Shape>& b);

/// Throws ModelError if both are known and differ.
DType common_dtype(DType a, DType b);

Type sequence_of(DType dtype, std::vector<Type> items);
Type sequence_of(DType dtype, std::optional<Shape> item_shape, Expr length);

/// True for a sequence that is known to be empty, or an optional that is: its shape constrains nothing.
bool holds_nothing(const Type& type);

/// The type of a tensor taken out of a sequence or an optional: a new size stands for each kVaries.
Type unpacked(Inference& node, const Type& container);

}  // namespace lamina::ops::control
