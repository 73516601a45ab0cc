// Operators that trade channels for square blocks of pixels.
#include "kernels/copy.h"
#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

int64_t block_size(const Inference& node) {
  const int64_t size = node.attributes().get_int("blocksize");
  if (size < 1 || size > INT32_MAX)
    fail<ModelError>("'blocksize' is {}, but must be from 1 to 2^31 - 1", size);
  return size;
}

/// Has a kernel because views would end in a row-major copy, and its neighbours are channels-last.
class DepthToSpace final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    block_ = block_size(node);
    channel_major_ = choice_index(node.attributes(), "mode", {"DCR", "CRD"}) == 1;
    const Shape input = node.shape(0, 4);
    node.require(equal(mod(input[1], block_ * block_), 0), "the channels must fill whole blocks");
    node.set_output(0, node.dtype(0),
                    {input[0], floor_div(input[1], block_ * block_), input[2] * block_, input[3] * block_});
  }

  void infer_values(Inference& node) const override { keep_all_elements(node, *this); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const int64_t area = block_ * block_;
    map.input(0)[0] = AxisUse::same(0);
    map.input(0)[1] = channel_major_ ? AxisUse::window(1, 1, 0, 0, 1, area)
                                     : AxisUse::window(1, 1, 0, (area - 1) * operands.outputs[0].shape[1]);
    for (const int axis : {2, 3}) map.input(0)[axis] = AxisUse::window(axis, 1, 0, 0, block_);
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  void run(const Call& call) const override {
    // Both sides as [batch, channel, block row, row in block, block column, column in block].
    const DimSpan in = call.inputs[0].strides;
    const DimSpan out = call.outputs[0].strides;
    const int64_t channel = channel_major_ ? block_ * block_ * in[1] : in[1];
    const int64_t column = channel_major_ ? in[1] : call.outputs[0].shape[1] * in[1];
    const std::array from_strides{in[0], channel, in[2], block_ * column, in[3], column};
    const std::array to_strides{out[0], out[1], block_ * out[2], out[2], block_ * out[3], out[3]};
    const View from{call.inputs[0].origin, call.inputs[0].dtype, {}, from_strides};
    const View to{call.outputs[0].origin, call.outputs[0].dtype, {}, to_strides};
    for (const Piece& y : pieces(call.box[2])) {
      for (const Piece& x : pieces(call.box[3])) {
        kernels::copy_box(from, to,
                          std::array{call.box[0], call.box[1], y.blocks, y.within, x.blocks, x.within});
      }
    }
  }

 private:
  struct Piece {
    Interval blocks;
    Interval within;
  };

  /// A range as its whole blocks and the partial ones at its ends.
  SmallVector<Piece, 3> pieces(Interval range) const {
    SmallVector<Piece, 3> result;
    while (!range.empty()) {
      const int64_t block = range.begin / block_;
      const int64_t phase = range.begin % block_;
      const int64_t count = phase == 0 ? std::max<int64_t>(range.size() / block_, 1) : 1;
      const Interval within{phase, std::min(block_, phase + range.size())};
      result.push_back({{block, block + count}, within});
      range.begin += count * within.size();
    }
    return result;
  }

  int64_t block_ = 1;
  bool channel_major_ = false;
};

class SpaceToDepth final : public Operator {
 public:
  void infer(Inference& node) override {
    const int64_t block = block_size(node);
    const Shape input = node.shape(0, 4);
    for (const int axis : {2, 3}) {
      node.require(equal(mod(input[axis], block), 0), "the image must consist of whole blocks");
    }
    blocks_ = {input[0], input[1], floor_div(input[2], block), block, floor_div(input[3], block), block};
    shape_ = {input[0], input[1] * (block * block), blocks_[2], blocks_[4]};
    node.set_output(0, node.dtype(0), shape_);
  }

  bool lower(Builder& builder) const override {
    const ValueId blocks = builder.reshape(builder.input(0), blocks_);
    builder.replace_output(0, builder.reshape(transpose(builder, blocks, {0, 3, 5, 1, 2, 4}), shape_));
    return true;
  }

 private:
  Shape blocks_;
  Shape shape_;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_blocks(Registry& registry) {
  registry.add<layout::DepthToSpace>("DepthToSpace", {1, 1});
  registry.add<layout::SpaceToDepth>("SpaceToDepth", {1, 1});
}
