#include "ops/control/probe.h"

#include <utility>

#include "kernels/copy.h"
#include "ops/builder.h"
#include "ops/control/families.h"
#include "ops/inference.h"

namespace lamina::ops {
namespace {

thread_local ProbeListener* listener = nullptr;

/// `infinity` is the format's exponent mask.
template <class Bits>
NonFinite scan(const Tensor& tensor, Bits infinity) {
  constexpr Bits kMagnitude = static_cast<Bits>(~Bits{0}) >> 1;
  const Tensor packed = kernels::contiguous(tensor);
  const Bits* elements = packed.data<Bits>();
  NonFinite found;
  for (int64_t index = packed.size(); index-- > 0;) {
    const Bits bits = elements[index];
    if ((bits & infinity) != infinity) continue;
    ((bits & kMagnitude) != infinity ? found.nan
     : bits == infinity              ? found.positive
                                     : found.negative) = index;
  }
  return found;
}

/// What is known to be finite stays known, since shapes may depend on it.
bool needs_watching(const Type& type) {
  return type.is_tensor() && is_float(type.dtype) && !type.elements &&
         (!type.constant || find_non_finite(type.constant).any());
}

class Probe final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    site_ = node.attributes().get_int("site");
    node.output(0) = node.input(0);
    if (needs_watching(node.input(0))) node.output(0).constant = {};
  }

  bool lower(Builder& builder) const override {
    if (needs_watching(builder.type(builder.input(0)))) return false;
    builder.replace_output(0, builder.input(0));
    return true;
  }

  void run(const DynamicCall& call) const override {
    if (listener != nullptr) listener->see(site_, call.inputs[0].tensor);
    call.outputs[0] = call.inputs[0];
  }

 private:
  int64_t site_ = 0;
};

}  // namespace

ProbeListener::ProbeListener() : previous_(std::exchange(listener, this)) {}
ProbeListener::~ProbeListener() { listener = previous_; }

NonFinite find_non_finite(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::float16: return scan<std::uint16_t>(tensor, 0x7c00);
    case DType::bfloat16: return scan<std::uint16_t>(tensor, 0x7f80);
    case DType::float32: return scan<std::uint32_t>(tensor, 0x7f80'0000);
    case DType::float64: return scan<std::uint64_t>(tensor, 0x7ff0'0000'0000'0000);
    default: return {};
  }
}

void control::register_probe(Registry& registry) { registry.add<Probe>(kProbeOp, {1, 1}); }

}  // namespace lamina::ops
