#pragma once

#include "graph/type.h"
#include "kernels/dense/product.h"
#include "ops/operator.h"

namespace lamina::ops {

/// The inputs and attributes that follow the two factors of a product, and make its result
/// `activation(alpha * product + bias + residual)`.
///
/// `bias` has an element for each column (or channel), `residual` has the output's shape, and `slope`, for
/// the activation "PRelu", has one element or one for each column. The attributes are `alpha`, `activation`
/// (an ONNX name), `activation_alpha` and `activation_beta`.
class EpilogueRule {
 public:
  enum Input : std::uint8_t { kBias = 2, kResidual, kSlope };

  /// A standard operator has at most a bias, and none of the attributes.
  explicit EpilogueRule(bool fused) : fused_(fused) {}

  /// `column_axis` is Layout::kAny if the output has no such axis.
  void infer(Inference& node, const Shape& output, int column_axis);
  void map_axes(const Operands& operands, AxisMap& map) const;
  /// Asks for contiguous columns of the output and of these inputs. The factors take any strides.
  Layout layout() const;
  /// Adds the epilogue's share to the work of a product.
  void add_work(const Operands& operands, BoxSpan box, Work& work) const;

  kernels::Epilogue epilogue(const Operands& operands) const;
  static View residual(const Operands& operands) {
    return operands.has_input(kResidual) ? operands.inputs[kResidual] : View{};
  }

 private:
  bool fused_;
  int column_axis_ = Layout::kAny;
  bool residual_is_factor_ = false;
  kernels::Epilogue constants_;
};

}  // namespace lamina::ops
