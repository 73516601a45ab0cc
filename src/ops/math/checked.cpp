// A test of data, for rewritten operators whose parts would accept what the whole must refuse.

#include <algorithm>

#include "kernels/copy.h"
#include "kernels/rows.h"
#include "ops/builder.h"
#include "ops/math/checks.h"
#include "ops/math/families.h"

namespace lamina::ops {
namespace {

/// Its first input, if the second, which broadcasts to it, is true everywhere. `why` says what should hold.
class Checked final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    check_domain(node.dtype(1), Domain::booleans);
    why_ = node.attributes().get_string("why", "");
    node.set_output(0, node.dtype(0), node.shape(0));
    require_broadcast_to_first(node, 1);
    const std::optional<Elements> valid = elements_of(node.input(1));
    always_holds_ = valid && std::ranges::all_of(*valid, sym::proven, &Element::numerator);
    if (always_holds_) node.output(0) = node.input(0);
  }

  bool lower(Builder& builder) const override {
    if (always_holds_) builder.replace_output(0, builder.input(0));
    return always_holds_;
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.broadcast(operands, 0);
    map.broadcast(operands, 1);
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  void run(const Call& call) const override {
    const View& valid = call.inputs[1];
    const Dims strides = kernels::broadcast_strides(valid, call.outputs[0].rank());
    const kernels::Rows<1> rows(call.box, {strides});
    rows.for_each([&](const kernels::Rows<1>::Offsets& at) {
      for (int64_t i = 0; i < rows.length(); ++i) {
        if (valid.data<std::uint8_t>()[at[0] + i * rows.steps()[0]] == 0) fail<InputError>("{}", why_);
      }
    });
    kernels::copy_box(call.inputs[0], call.outputs[0], call.box);
  }

 private:
  std::string why_;
  bool always_holds_ = false;
};

}  // namespace

void register_checked(Registry& registry) { registry.add<Checked>("lamina.Checked", {2, 2}); }

}  // namespace lamina::ops
