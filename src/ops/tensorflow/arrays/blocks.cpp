// Operators that trade blocks of pixels for channels, or for items of the batch.
#include "ops/tensorflow/arrays/steps.h"

namespace lamina::ops::tensorflow::arrays {
namespace {

int64_t block_size(const Expander& x) {
  const int64_t size = x.attributes().get_int("block_size");
  if (size < 2 || size > INT32_MAX)
    fail<ModelError>("'block_size' is {}, but must be from 2 to 2^31 - 1", size);
  return size;
}

bool is_channels_last(const Expander& x) {
  if (x.attributes().get_string("data_format", "") == "NCHW_VECT_C")
    fail<UnsupportedError>("Lamina does not know the data format NCHW_VECT_C");
  return layout::choice_index(x.attributes(), "data_format", {"NHWC", "NCHW"}) == 0;
}

void depth_to_space(Expander& x) {
  const int channels = is_channels_last(x) ? 3 : 1;
  const ValueId image = move_axes(x, x.with_rank(x.input(0), 4, "input"), channels, 1, 1);
  x.set_output(0, move_axes(x, x("DepthToSpace", {image}, {{"blocksize", block_size(x)}}), 1, 1, channels));
}

Expr count_blocks(Expander& x, Expr dim, Expr block) {
  x.require(equal(mod(dim, block), 0), "the image must consist of whole blocks");
  return floor_div(dim, block);
}

void space_to_depth(Expander& x) {
  const ValueId image = x.with_rank(x.input(0), 4, "input");
  const int64_t block = block_size(x);
  if (!is_channels_last(x)) return x.set_output(0, x("SpaceToDepth", {image}, {{"blocksize", block}}));
  // Spelt out, so that the one copy is channels-last.
  const Shape shape = x.shape(image);
  const Expr rows = count_blocks(x, shape[1], block);
  const Expr columns = count_blocks(x, shape[2], block);
  const ValueId blocks = x.reshape(image, {shape[0], rows, block, columns, block, shape[3]});
  x.set_output(0,
               x.reshape(move_axes(x, blocks, 2, 1, 3), {shape[0], rows, columns, shape[3] * block * block}));
}

/// The blocks' dims, and the input's margins, of which those beyond the blocks' axes are 0.
struct Blocking {
  ValueId input;
  Shape block;
  std::vector<Margin> margins;
};

/// The older operators have square blocks in 4-D images, and no input for them.
Blocking blocking_inputs(Expander& x, std::string_view margins_name) {
  const bool is_square = x.input_count() == 2;
  const Shape block = is_square ? Shape(2, Expr(block_size(x))) : list_input(x, 1, "block_shape");
  for (const Expr dim : block) x.require(less(0, dim), "a block's dims must be positive");
  const ValueId input = is_square ? x.with_rank(x.input(0), 4, "input")
                                  : ranked_input(x, 0, "input", static_cast<int>(block.size()) + 1);
  std::vector<Margin> margins = margins_input(x, x.input_count() - 1, margins_name, block.size());
  margins.insert(margins.begin(), Margin{});
  margins.resize(x.rank(input));
  return {input, block, std::move(margins)};
}

void space_to_batch(Expander& x) {
  const Blocking blocking = blocking_inputs(x, "paddings");
  const ValueId padded = pad(x, blocking.input, blocking.margins);
  const int count = static_cast<int>(blocking.block.size());
  Shape shape = x.shape(padded);
  Shape split = shape;
  for (int i = 0; i < count; ++i) {
    shape[i + 1] = split[2 * i + 1] = count_blocks(x, shape[i + 1], blocking.block[i]);
    split.insert(split.begin() + 2 * i + 2, blocking.block[i]);
  }
  ValueId blocks = x.reshape(padded, split);
  for (int i = 0; i < count; ++i) blocks = move_axes(x, blocks, 2 * i + 2, 1, i);
  x.set_output(0, merge_leading(x, blocks, count + 1));
}

void batch_to_space(Expander& x) {
  const Blocking blocking = blocking_inputs(x, "crops");
  const int count = static_cast<int>(blocking.block.size());
  const Expr area = sym::product(blocking.block);
  Shape shape = x.shape(blocking.input);
  x.require(equal(mod(shape[0], area), 0), "the batch must fill whole blocks");
  shape[0] = floor_div(shape[0], area);
  Shape split = blocking.block;
  split.insert(split.end(), shape.begin(), shape.end());
  ValueId blocks = x.reshape(blocking.input, split);
  for (int i = count; i-- > 0;) {
    blocks = move_axes(x, blocks, i, 1, 2 * i + 2);
    shape[i + 1] = shape[i + 1] * blocking.block[i];
  }
  ValueId image = x.reshape(blocks, shape);
  for (int axis = 1; axis <= count; ++axis) {
    const auto [before, after] = blocking.margins[axis];
    x.require(less_equal(before + after, shape[axis]), "the crops must not remove more than there is");
    image = x.narrow(image, axis, before, shape[axis] - before - after);
  }
  x.set_output(0, image);
}

}  // namespace

void register_blocks(Registry& registry) {
  registry.add<Expansion>("tf.DepthToSpace", {1, 1}, depth_to_space);
  registry.add<Expansion>("tf.SpaceToDepth", {1, 1}, space_to_depth);
  registry.add<Expansion>("tf.SpaceToBatch", {2, 2}, space_to_batch);
  registry.add<Expansion>("tf.SpaceToBatchND", {3, 3}, space_to_batch);
  registry.add<Expansion>("tf.BatchToSpace", {2, 2}, batch_to_space);
  registry.add<Expansion>("tf.BatchToSpaceND", {3, 3}, batch_to_space);
}

}  // namespace lamina::ops::tensorflow::arrays
