#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/box.h"
#include "base/function_ref.h"
#include "lamina/tensor.hpp"
#include "symbolic/expr.h"

namespace lamina {

using sym::Expr;
using Shape = SmallVector<Expr, 4>;

/// Elements are tracked for tensors up to this size and rank.
inline constexpr int64_t kMaxTrackedElements = 1024;
inline constexpr size_t kMaxTrackedRank = 25;

/// One element of a small tensor. An integer or a bool is just its numerator.
struct Element {
  Expr numerator;
  Expr denominator = 1;  ///< Positive.
  /// For a float: how many roundings lie between the quotient and the element. With 0 they are equal.
  int roundings = 0;

  bool operator==(const Element&) const = default;
};
using Elements = std::vector<Element>;

/// The smallest and the largest element of an integer tensor. Both do occur, unless it is empty.
struct Extremes {
  Expr min;
  Expr max;
};

/// What is known of a value before the model runs. All of it holds for every valid input.
struct Type {
  DType dtype = DType::undefined;  ///< `undefined` when unknown.
  std::optional<Shape> shape;      ///< Absent when the rank is unknown.

  Tensor constant;                           ///< Set when the whole value is known.
  std::shared_ptr<const Elements> elements;  ///< Row-major; only with a static shape and no `constant`.
  std::optional<Extremes> extremes;

  /// For a sequence, `dtype` is that of the items, and `shape` one that all of them have, in which a
  /// negative constant marks a dim that differs among them.
  struct Sequence {
    Expr length;
    std::optional<std::vector<Type>> items;  ///< Known one by one, when the length is a constant.
  };
  std::shared_ptr<const Sequence> sequence;
  /// For an optional: the condition under which it holds a value, which the other fields describe.
  std::optional<Expr> present;

  bool is_tensor() const { return !sequence && !present; }
  static Type tensor(DType dtype, Shape shape);
  static Type of(Tensor constant);
};

/// The dims, if all are constants.
std::optional<Dims> static_dims(std::span<const Expr> shape);

/// The elements of a small constant or of a tracked value. A float that is no ratio of int64s (NaN,
/// infinity, 1e-30) makes them unknown.
std::optional<Elements> elements_of(const Type& type);

/// The type with `change` applied to each of its expressions.
Type map_expressions(const Type& type, FunctionRef<Expr(Expr)> change);

/// "[batch, 3, height//2]"
std::string shape_text(std::span<const Expr> shape);

}  // namespace lamina
