#pragma once

#include "graph/type.h"

namespace lamina::ops {

/// A 1-D int64 tensor with these elements.
inline Type list_type(std::span<const Expr> elements) {
  Type type = Type::tensor(DType::int64, {std::ssize(elements)});
  Elements tracked;
  for (const Expr element : elements) tracked.push_back({element});
  type.elements = std::make_shared<const Elements>(std::move(tracked));
  return type;
}

/// For a short list of integers, or a single one, whose elements are unknown: how many there are. Each then
/// gets a symbol, so that sizes can be formulas of it.
inline std::optional<int> unnamed_elements(const Type& type) {
  constexpr int64_t kMostElements = int64_t{2} * kMaxRank;  // Enough for the pads of any tensor.
  const bool is_integer =
      type.dtype == DType::int64 || type.dtype == DType::int32 || type.dtype == DType::boolean;
  if (!is_integer || !type.is_tensor() || type.constant || type.elements || !type.shape ||
      type.shape->size() > 1)
    return std::nullopt;
  const Expr count = type.shape->empty() ? 1 : type.shape->front();
  return count.is_constant() && count.value() <= kMostElements
             ? std::optional(static_cast<int>(count.value()))
             : std::nullopt;
}

}  // namespace lamina::ops
