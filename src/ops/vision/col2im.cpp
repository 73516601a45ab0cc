#include "kernels/copy.h"
#include "kernels/math/map_elements.h"
#include "ops/layout/rules.h"
#include "ops/vision/families.h"
#include "ops/window.h"

namespace lamina::ops {
namespace {

/// The params are the block's shape, and then the number of blocks along each spatial axis.
class Col2Im final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    node.runs_only_on(node.dtype(0), {DType::float32});
    const Shape columns = node.shape(0, 3);
    const Shape image = layout::list_input(node, 1, "image_shape");
    const size_t axes = image.size();
    if (axes == 0) fail<ModelError>("'image_shape' must not be empty");
    const Shape block = layout::list_input(node, 2, "block_shape", axes);
    strides_ = list_attribute(node.attributes(), "strides", axes, 1);
    dilations_ = list_attribute(node.attributes(), "dilations", axes, 1);
    pads_ = list_attribute(node.attributes(), "pads", 2 * axes, 0);
    const Placement placement(node.attributes(), axes, false);
    Shape counts;
    for (size_t axis = 0; axis < axes; ++axis) {
      node.require(less_equal(0, image[axis]), "a size must not be negative");
      node.require(less_equal(1, block[axis]), "a block must not be empty");
      const Expr extent = (block[axis] - 1) * dilations_[axis] + 1;
      counts.push_back(placement.forward(node, axis, image[axis], extent, strides_[axis]).size);
      node.add_param(block[axis]);
    }
    for (const Expr count : counts) node.add_param(count);
    const Expr taps = sym::product(block);
    node.require(equal(sym::mod(columns[1], taps), 0), "the second dim must be a multiple of a block's size");
    node.require(equal(columns[2], sym::product(counts)), "the last dim must be the number of blocks");
    Shape shape{columns[0], sym::floor_div(columns[1], taps)};
    shape.insert(shape.end(), image.begin(), image.end());
    node.set_output(0, node.dtype(0), shape);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const DimSpan block = block_of(operands);
    const int64_t blocks_a_row = checked_product(counts_of(operands).subspan(1));
    map.input(0)[0] = AxisUse::same(0);
    map.input(0)[1] = AxisUse::window(1, 1, 0, 0, 1, checked_product(block));
    map.input(0)[2] =
        AxisUse::window(2, 1, pads_[0] - (block[0] - 1) * dilations_[0], pads_[0], strides_[0], blocks_a_row);
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    auto terms = static_cast<double>(volume(box));
    for (size_t axis = 0; axis < strides_.size(); ++axis)
      terms *= static_cast<double>(block_of(operands)[axis]) / static_cast<double>(strides_[axis]);
    return {.flops = terms, .cycles = terms + static_cast<double>(volume(box))};
  }

  void run(const Call& call) const override {
    const float zero = 0;
    kernels::fill_box(&zero, call.outputs[0], call.box);
    const int64_t taps = checked_product(block_of(call));
    // A channel at a time, which stays in the cache for all of its taps.
    Box plane(call.box);
    for (int64_t image = call.box[0].begin; image < call.box[0].end; ++image) {
      for (int64_t channel = call.box[1].begin; channel < call.box[1].end; ++channel) {
        plane[0] = {image, image + 1};
        plane[1] = {channel, channel + 1};
        for (int64_t tap = 0; tap < taps; ++tap) add_tap(call, plane, tap, taps);
      }
    }
  }

 private:
  DimSpan block_of(const Operands& operands) const { return operands.params.first(strides_.size()); }
  DimSpan counts_of(const Operands& operands) const { return operands.params.last(strides_.size()); }

  /// Adds one element of each block to the pixels of `box`.
  void add_tap(const Call& call, BoxSpan box, int64_t tap, int64_t taps) const {
    const View& columns = call.inputs[0];
    const View& image = call.outputs[0];
    Box blocks(box);
    Dims shape(image.shape);
    Dims to_steps(image.strides);
    Dims from_steps(box.size(), columns.strides[0]);
    from_steps[1] = taps * columns.strides[1];
    const int64_t from_start = tap * columns.strides[1];
    int64_t to_start = 0;
    int64_t from_step = columns.strides[2];
    for (size_t axis = strides_.size(); axis-- > 0;) {
      const int64_t shift = tap % block_of(call)[axis] * dilations_[axis] - pads_[axis];
      tap /= block_of(call)[axis];
      const Interval pixels = box[2 + axis];
      blocks[2 + axis] = intersect(
          {ceil_div(pixels.begin - shift, strides_[axis]), ceil_div(pixels.end - shift, strides_[axis])},
          {0, counts_of(call)[axis]});
      shape[2 + axis] = counts_of(call)[axis];
      to_start += shift * image.strides[2 + axis];
      to_steps[2 + axis] *= strides_[axis];
      from_steps[2 + axis] = from_step;
      from_step *= counts_of(call)[axis];
    }
    if (is_empty(blocks)) return;
    const View from{columns.origin + from_start * size_of(columns.dtype), columns.dtype, shape, from_steps};
    const View to{image.origin + to_start * size_of(image.dtype), image.dtype, shape, to_steps};
    kernels::map_elements(binary_kernel(kernels::Binary::add, image.dtype), {to, from}, to, blocks);
  }

  Dims strides_;
  Dims dilations_;
  Dims pads_;
};

}  // namespace

void register_col2im(Registry& registry) { registry.add<Col2Im>("Col2Im", {3, 3}); }

}  // namespace lamina::ops
