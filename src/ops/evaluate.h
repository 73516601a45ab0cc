#pragma once

#include "ops/operator.h"

namespace lamina::ops {

struct OutputSpec {
  DType dtype = DType::undefined;  ///< `undefined` for an output that is not wanted.
  Dims shape;
};

/// Runs one operator whole, on the calling thread, outside any plan: for folding constants. A view's
/// result shares its input's storage.
std::vector<Tensor> evaluate(const PlannedOperator& op, std::vector<Tensor> inputs,
                             std::span<const OutputSpec> outputs, DimSpan params);

/// Whether `evaluate` would only readdress the first input.
bool views_without_copy(const ViewOperator& op, const std::vector<Tensor>& inputs, const OutputSpec& output,
                        DimSpan params);

/// Kernels are driven by their first output, so they cannot fill another when that one is empty.
[[noreturn]] void refuse_empty_first_output();

}  // namespace lamina::ops
