#include "base/narrow.h"
#include "kernels/copy.h"
#include "kernels/rows.h"
#include "ops/dtype_attribute.h"
#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

int64_t bits_of(DType dtype) { return is_narrow(dtype) ? packed_bits(dtype) : 8 * size_of(dtype); }

class BitCast final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    to_ = node.output(0).dtype = dtype_attribute(node.attributes(), "to");
    if (bits_of(to_) != bits_of(node.dtype(0))) {
      fail<ModelError>("{} has {} bits, but {} has {}", name_of(node.dtype(0)), bits_of(node.dtype(0)),
                       name_of(to_), bits_of(to_));
    }
    node.set_output(0, to_, node.shape(0));
  }

  void map_axes(const Operands& operands, AxisMap& map) const override { map.broadcast(operands, 0); }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  void run(const Call& call) const override {
    const View& input = call.inputs[0];
    const View& output = call.outputs[0];
    if (to_ != DType::boolean) return kernels::copy_box(input, output, call.box);
    // Other kernels count on a bool being 0 or 1.
    const auto convert = [&](const kernels::Rows<2>::Offsets& at) {
      output.data<bool>()[at[0]] = input.data<std::uint8_t>()[at[1]] != 0;
    };
    kernels::Rows<2>(call.box, {output.strides, input.strides}).for_each(convert, 0);
  }

 private:
  DType to_ = DType::undefined;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_bit_cast(Registry& registry) { registry.add<layout::BitCast>("BitCast", {1, 1}); }
