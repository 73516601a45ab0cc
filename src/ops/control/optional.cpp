#include "ops/control/families.h"
#include "ops/control/tensors.h"
#include "ops/control/types.h"

namespace lamina::ops::control {
namespace {

class Optional final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    if (node.has_input(0)) {
      const Type& value = node.input(0);
      node.output(0) = {.dtype = value.dtype, .shape = value.shape, .sequence = value.sequence};
    }
    node.output(0).present = node.has_input(0) ? 1 : 0;
  }

  void run(const DynamicCall& call) const override {
    if (!call.inputs.empty()) call.outputs[0] = call.inputs[0];
  }
};

class OptionalHasElement final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    node.set_output(0, DType::boolean, {});
    if (!node.has_input(0)) return node.set_elements(0, {{0}});
    // A value of which nothing is known may yet be an optional.
    const Type& value = node.input(0);
    if (value.present || value.shape) node.set_elements(0, {{sym::not_equal(value.present.value_or(1), 0)}});
  }

  void run(const DynamicCall& call) const override {
    call.outputs[0].tensor =
        scalar_tensor(DType::boolean, !call.inputs.empty() && !call.inputs[0].empty() ? 1 : 0);
  }
};

class OptionalGetElement final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    Type value = node.input(0);
    node.require(value.present.value_or(1), "the optional must hold a value");
    const bool is_wrapped_tensor = value.present && !value.sequence;
    value.present.reset();
    node.output(0) = is_wrapped_tensor ? unpacked(node, value) : value;
  }

  void run(const DynamicCall& call) const override {
    if (call.inputs[0].empty()) fail<InputError>("the optional is empty");
    call.outputs[0] = call.inputs[0];
  }
};

}  // namespace

void register_optionals(Registry& registry) {
  registry.add<Optional>("Optional", {0, 1});
  registry.add<OptionalHasElement>("OptionalHasElement", {0, 1});
  registry.add<OptionalGetElement>("OptionalGetElement", {1, 1});
}

}  // namespace lamina::ops::control
