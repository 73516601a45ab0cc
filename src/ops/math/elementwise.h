#pragma once

#include "kernels/math/row_kernel.h"
#include "ops/operator.h"

namespace lamina::ops {

/// An operator that computes each output element from the matching elements of its inputs, which broadcast.
class Elementwise : public KernelOperator {
 public:
  /// The one row kernel that does the whole job, for chaining with others. It reads the first
  /// `operand_count()` inputs. Null if the operator takes several passes.
  virtual const kernels::RowKernel* row_kernel() const { return &kernel_; }
  size_t operand_count() const { return operand_count_; }
  /// The operator as an activation of its first input, which the kernel before it could apply; or none.
  const kernels::Activation& activation() const { return kernel_.activation; }

  void map_axes(const Operands& operands, AxisMap& map) const override;
  Layout layout(const Operands& operands) const override;
  Work work(const Operands& operands, BoxSpan box) const override;
  void run(const Call& call) const override;

 protected:
  /// Chooses the kernel, and sets the output to the shape to which the first `operand_count` inputs
  /// broadcast.
  void define(Inference& node, DType dtype, const kernels::RowKernel& kernel, size_t operand_count);
  const kernels::RowKernel& kernel() const { return kernel_; }

 private:
  kernels::RowKernel kernel_;
  size_t operand_count_ = 0;
};

}  // namespace lamina::ops
