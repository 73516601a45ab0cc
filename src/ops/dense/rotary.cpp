// lamina.Rotary(x, cos, sin): the rotary position embedding, along the last axis.
//
// Attributes
//   rotated       how many of the first elements are rotated in pairs; the rest are copied
//   interleaved   a pair is two neighbours, not one element from each half of those
//
// The last axis of the tables has an entry for each pair, or for each rotated element. Their other axes
// broadcast to those of x.

#include "kernels/attention/rotary.h"

#include "ops/dense/families.h"
#include "ops/inference.h"

namespace lamina::ops {
namespace {

class Rotary final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, 3);
    node.runs_only_on(dtype, {DType::float32});
    rotated_ = node.attributes().get_int("rotated");
    interleaved_ = node.attributes().get_flag("interleaved");
    if (rotated_ <= 0 || rotated_ % 2 != 0)
      fail<ModelError>("rotated is {}, but must be positive and even", rotated_);
    const Shape& x = node.shape(0);
    for (const size_t input : {1, 2}) {
      const Shape& table = node.shape(input);
      if (table.empty() || table.size() > x.size()) {
        fail<ModelError>("a table of shape {} does not suit an input of shape {}", shape_text(table),
                         shape_text(x));
      }
      for (size_t axis = 0; axis + 1 < table.size(); ++axis) {
        node.require(logical_or(equal(table[axis], 1), equal(table[axis], x[axis + x.size() - table.size()])),
                     "the tables must broadcast to the input");
      }
    }
    const Expr entries = node.shape(1).back();
    node.require(less_equal(rotated_, x.back()), "the rotated part must fit in the last axis");
    node.require(equal(entries, node.shape(2).back()), "the tables must be equally wide");
    node.require(logical_or(equal(entries, rotated_), equal(entries, rotated_ / 2)),
                 "the tables need an entry for each pair or for each rotated element");
    node.set_output(0, dtype, x);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const int rank = operands.outputs[0].rank();
    map.keep_whole(rank - 1);
    for (size_t input = 0; input < operands.inputs.size(); ++input) {
      const View& view = operands.inputs[input];
      for (int axis = 0; axis + 1 < view.rank(); ++axis) {
        if (view.shape[axis] != 1) map.input(input)[axis] = AxisUse::same(axis + rank - view.rank());
      }
    }
  }

  Layout layout(const Operands& operands) const override {
    Layout layout{.unit_output = operands.outputs[0].rank() - 1};
    for (const View& input : operands.inputs) layout.unit_inputs.push_back(input.rank() - 1);
    return layout;
  }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    const auto elements = static_cast<double>(volume(box));
    return {.flops = 3 * elements, .cycles = 0.5 * elements};
  }

  void run(const Call& call) const override {
    kernels::rotate_pairs(
        {call.inputs[0], call.inputs[1], call.inputs[2], call.outputs[0], rotated_, interleaved_}, call.box);
  }

 private:
  int64_t rotated_ = 0;
  bool interleaved_ = false;
};

}  // namespace

void register_rotary(Registry& registry) { registry.add<Rotary>("lamina.Rotary", {3, 3}); }

}  // namespace lamina::ops
