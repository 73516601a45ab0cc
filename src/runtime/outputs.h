#pragma once

#include <optional>

#include "graph/data.h"
#include "lamina/lamina.hpp"
#include "plan/share.h"

namespace lamina::runtime {

/// What a caller wants of one output of a graph.
struct OutputWish {
  bool wanted = true;
  std::optional<std::vector<Slice>> region;
  plan::Share share;  ///< Of the region.
};

/// Throws InputError. A world size of 0 means 1.
plan::Share checked_share(int64_t rank, int64_t world_size);

/// The box that NumPy would take with these slices. Throws InputError if there are too many.
Box resolve_region(const std::string& name, std::span<const Slice> slices, DimSpan shape);
std::vector<Slice> slices_of(BoxSpan box);

/// The part of an output that a wish asks for. Nothing if it is not wanted, or is another rank's scalar.
std::optional<Box> wished_box(const std::string& name, const OutputWish& wish, DimSpan shape);

bool has_distinct_elements(const Tensor& tensor);

/// Throws InputError unless a result of this dtype and shape can be written to `target`.
void check_target(const std::string& name, const Tensor& target, DType dtype, DimSpan shape);

/// The bytes that a box of a tensor spans, counted from its first element.
Interval reach_of(const Tensor& tensor, BoxSpan box);
/// Whether the address ranges of two tensors meet.
bool may_overlap(const Tensor& a, const Tensor& b);

/// What a caller wishes of an output that was computed whole.
Data wished_part(const std::string& name, Data whole, const OutputWish& wish);

}  // namespace lamina::runtime
