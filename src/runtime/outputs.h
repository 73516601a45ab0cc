#pragma once

#include <optional>

#include "base/box.h"
#include "graph/data.h"
#include "lamina/lamina.hpp"

namespace lamina::runtime {

/// What a caller wants of one output of a graph.
struct OutputWish {
  bool wanted = true;
  std::optional<std::vector<Slice>> region;
  Tensor target;  ///< The caller's storage for it, if any.
};

/// The box that NumPy would take with these slices. Throws InputError if there are too many.
Box resolve_region(const std::string& name, std::span<const Slice> slices, DimSpan shape);

/// Throws InputError unless a result of this dtype and shape can be written to `target`.
void check_target(const std::string& name, const Tensor& target, DType dtype, DimSpan shape);

/// Whether the address ranges of two tensors meet.
bool may_overlap(const Tensor& a, const Tensor& b);

/// Gives a caller what it wishes of an output that was computed whole.
Data grant(const std::string& name, const Data& whole, const OutputWish& wish);

}  // namespace lamina::runtime
