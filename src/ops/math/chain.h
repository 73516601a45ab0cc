#pragma once

#include "kernels/math/chain.h"
#include "ops/operator.h"

namespace lamina::ops {

/// Several elementwise operators as one, whose inputs broadcast to its output. Only fusion makes one, and it
/// sets the output's type.
class Chain final : public KernelOperator {
 public:
  explicit Chain(kernels::Chain chain);

  const kernels::Chain& chain() const { return chain_; }

  void infer(Inference& node) override;
  void map_axes(const Operands& operands, AxisMap& map) const override;
  Layout layout(const Operands& operands) const override;
  Work work(const Operands& operands, BoxSpan box) const override;
  void run(const Call& call) const override;

 private:
  kernels::Chain chain_;
  double cycles_ = 0;  ///< For an element.
};

}  // namespace lamina::ops
