#include "ops/dense/epilogue.h"

#include "ops/inference.h"

namespace lamina::ops {

void EpilogueRule::infer(Inference& node, const Shape& output, int column_axis) {
  column_axis_ = column_axis;
  const Expr columns = column_axis == Layout::kAny ? 1 : output[column_axis];
  if (node.has_input(kBias)) {
    node.require(equal(node.shape(kBias, 1)[0], columns),
                 "the bias needs one element for each output channel");
  }
  if (!fused_) return;

  node.runs_only_on(node.dtype(0), {DType::float32});
  if (node.has_input(kResidual)) {
    const Shape residual = node.shape(kResidual, static_cast<int>(output.size()));
    for (size_t axis = 0; axis < output.size(); ++axis) {
      node.require(equal(residual[axis], output[axis]), "the residual must have the output's shape");
    }
    const ValueIds& inputs = node.node().inputs;
    residual_is_factor_ = inputs[kResidual] == inputs[0] || inputs[kResidual] == inputs[1];
  }

  const Attributes& attributes = node.attributes();
  constants_.alpha = attributes.get_float("alpha", 1);
  const std::string name = attributes.get_string("activation", "");
  if ((name == "PRelu") != node.has_input(kSlope)) {
    fail<ModelError>("a slope goes with the activation 'PRelu' and no other, but the activation is '{}'",
                     name);
  }
  if (node.has_input(kSlope)) {
    const Expr count = node.shape(kSlope, 1)[0];
    node.require(logical_or(equal(count, 1), equal(count, columns)),
                 "the slope needs one element, or one for each output channel");
  } else if (!name.empty()) {
    const auto parameter = [&](std::string_view key) {
      return attributes.has(key) ? std::optional(attributes.get_float(key, 0)) : std::nullopt;
    };
    constants_.activation =
        kernels::activation_named(name, parameter("activation_alpha"), parameter("activation_beta"));
  }
}

void EpilogueRule::map_axes(const Operands& operands, AxisMap& map) const {
  map.broadcast(operands, kResidual);
  for (const Input input : {kBias, kSlope}) {
    if (operands.has_input(input) && operands.inputs[input].shape[0] > 1) {
      map.input(input)[0] = AxisUse::same(column_axis_);
    }
  }
}

Layout EpilogueRule::layout() const {
  return {.unit_inputs = {Layout::kAny, Layout::kAny, 0, column_axis_, 0},
          .unit_output = column_axis_,
          .in_place = residual_is_factor_ ? 0 : std::uint32_t{1} << kResidual};
}

void EpilogueRule::add_work(const Operands& operands, BoxSpan box, Work& work) const {
  using Kind = kernels::Activation::Kind;
  const auto elements = static_cast<double>(volume(box));
  const Kind kind = constants_.activation.kind;
  if (operands.has_input(kBias)) work.flops += elements;
  if (operands.has_input(kResidual)) work.flops += elements;
  if (kind != Kind::none && kind != Kind::relu && kind != Kind::clip) work.cycles += 1.5 * elements;
}

kernels::Epilogue EpilogueRule::epilogue(const Operands& operands) const {
  kernels::Epilogue epilogue = constants_;
  if (operands.has_input(kBias)) epilogue.bias = operands.inputs[kBias].data<float>();
  if (operands.has_input(kSlope)) {
    const View& slope = operands.inputs[kSlope];
    epilogue.slope = slope.data<float>();
    epilogue.slope_step = slope.shape[0] > 1 ? slope.strides[0] : 0;
  }
  return epilogue;
}

}  // namespace lamina::ops
