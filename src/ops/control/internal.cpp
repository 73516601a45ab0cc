#include "ops/control/internal.h"

#include <cstring>

#include "base/error.h"
#include "kernels/copy.h"

namespace lamina::ops {
namespace {

/// Whoever adds one of these nodes sets the types of its outputs.
template <class Base>
class Uninferred : public Base {
  void infer(Inference& /*node*/) final { LAMINA_ASSERT(false); }
};

class Copy final : public Uninferred<KernelOperator> {
  void map_axes(const Operands& operands, AxisMap& map) const override { map.broadcast(operands, 0); }
  Layout layout(const Operands& /*operands*/) const override { return {.unaligned = 1}; }
  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    return {.cycles = 0.5 * static_cast<double>(volume(box))};
  }
  void run(const Call& call) const override { kernels::copy_box(call.inputs[0], call.outputs[0], call.box); }
};

class Sizes final : public Uninferred<KernelOperator> {
  Layout layout(const Operands& /*operands*/) const override { return {.row_major = true}; }
  void run(const Call& call) const override {
    const View& out = call.outputs[0];
    const int64_t size = size_of(out.dtype);
    for (size_t index = 0; index < call.params.size(); ++index) {
      std::memcpy(out.origin + index * size, &call.params[index], size);  // Little-endian narrowing.
    }
  }
};

class CallSubgraph final : public Uninferred<DynamicOperator> {
  void run(const DynamicCall& call) const override {
    std::vector<Data> results = call.subgraphs.call(0, call.inputs);
    std::move(results.begin(), results.end(), call.outputs.begin());
  }
};

}  // namespace

const KernelOperator& copy_operator() {
  static const Copy kCopy;
  return kCopy;
}

std::shared_ptr<Operator> make_copy_operator() { return std::make_shared<Copy>(); }

std::shared_ptr<Operator> make_sizes_operator() { return std::make_shared<Sizes>(); }

std::shared_ptr<Operator> make_call_operator() { return std::make_shared<CallSubgraph>(); }

}  // namespace lamina::ops
