#pragma once

#include "kernels/math/reduce.h"
#include "ops/inference.h"

namespace lamina::ops {

/// The dtypes that an operator takes.
enum class Domain : std::uint8_t { any, numbers, floats, integers, booleans };

/// Returns `dtype`, or throws ModelError if it is outside the domain.
DType check_domain(DType dtype, Domain domain);

/// The shape of the first input, which has a batch axis, a channel axis, and any number of others.
const Shape& shape_with_channels(const Inference& node);

/// Requires that an input broadcasts to the first input's shape without changing it.
void require_broadcast_to_first(Inference& node, size_t index);

/// Checks axes against a rank.
kernels::AxisSet axis_set(DimSpan axes, int rank);
/// `first` and all axes after it.
std::vector<int64_t> axes_from(int first, int rank);

/// `shape` with `axes` of size 1, or without them.
Shape reduced_shape(const Shape& shape, kernels::AxisSet axes, bool keep_dims);

}  // namespace lamina::ops
