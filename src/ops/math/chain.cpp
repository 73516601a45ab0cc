#include "ops/math/chain.h"

#include "base/error.h"
#include "kernels/math/map_elements.h"

namespace lamina::ops {

Chain::Chain(kernels::Chain chain) : chain_(std::move(chain)) {
  for (const kernels::Chain::Step& step : chain_.steps) cycles_ += step.kernel.cycles;
}

void Chain::infer(Inference& /*node*/) { LAMINA_ASSERT(false); }

void Chain::map_axes(const Operands& operands, AxisMap& map) const {
  for (size_t index = 0; index < operands.inputs.size(); ++index) map.broadcast(operands, index);
}

Layout Chain::layout(const Operands& operands) const {
  return {.follows_input = true, .in_place = (1U << operands.inputs.size()) - 1};
}

Work Chain::work(const Operands& /*operands*/, BoxSpan box) const {
  const auto count = static_cast<double>(volume(box));
  return {.flops = count * static_cast<double>(chain_.steps.size()), .cycles = count * cycles_};
}

void Chain::run(const Call& call) const {
  kernels::map_elements(chain_, call.inputs, call.outputs[0], call.box);
}

}  // namespace lamina::ops
