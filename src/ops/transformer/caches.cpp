// Operators that carry a window of the past from call to call.

#include "kernels/copy.h"
#include "ops/layout/rules.h"
#include "ops/transformer/checks.h"
#include "ops/transformer/families.h"
#include "ops/transformer/steps.h"

namespace lamina::ops::transformer {
namespace {

/// Writes an update into a cache along one axis, from a start that each item of the batch has for itself.
class CacheWrite : public KernelOperator {
 public:
  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (size_t input = kCache; input <= kStarts; ++input) {
      if (operands.has_input(input)) layout::map_same_axes(map, input);
    }
    map.input(kCache)[axis_] = AxisUse::window(axis_, 1, 0, 0);
    map.input(kUpdate)[axis_] = {};
  }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    return {.cycles = 0.25 * static_cast<double>(volume(box))};
  }

  void run(const Call& call) const override {
    Box box(call.box);
    for (int64_t item = call.box[0].begin; item < call.box[0].end; ++item) {
      box[0] = {item, item + 1};
      const bool has_starts = call.has_input(kStarts);
      write_item(
          call, box,
          has_starts ? call.inputs[kStarts].data<int64_t>()[item * call.inputs[kStarts].strides[0]] : 0);
    }
  }

 protected:
  enum Input : std::uint8_t { kCache, kUpdate, kStarts };

  virtual void write_item(const Call& call, const Box& box, int64_t start) const = 0;

  int axis() const { return axis_; }

  /// Checks the three inputs, and returns the cache's shape.
  Shape check_inputs(Inference& node) {
    const int rank = node.rank(kCache);
    axis_ = Inference::axis(node.attributes().get_int("axis", -2), rank);
    if (axis_ == 0) fail<ModelError>("'axis' must not be that of the batch");
    Shape update = node.shape(kCache);
    update[axis_] = node.shape(kUpdate, rank)[axis_];
    require_shape(node, kUpdate, update, "the update and the cache must agree along the other axes");
    require_shape(node, kStarts, {update[0]}, "there must be a write index for each item of the batch");
    if (node.has_input(kStarts) && node.dtype(kStarts) != DType::int64)
      fail<ModelError>("'write_indices' must be int64, not {}", name_of(node.dtype(kStarts)));
    return node.shape(kCache);
  }

  void define_output(Inference& node, const Shape& shape) const {
    node.require(less_equal(node.shape(kUpdate)[axis_], shape[axis_]), "the update must fit in the cache");
    node.set_output(0, node.common_dtype(0, 2), shape);
  }

  void check_start(const Box& box, int64_t start, int64_t most) const {
    if (start < 0 || start > most)
      fail<InputError>("write index {} is {}, but must be from 0 to {} for the update to fit", box[0].begin,
                       start, most);
  }

  /// Copies what falls in `box` and in `range` of the output, where the input's index 0 lies at `start`.
  void place(const Call& call, Box box, Input input, int64_t start, Interval range) const {
    range = intersect(box[axis_], range);
    if (range.empty()) return;
    box[axis_] = {range.begin - start, range.end - start};
    View to = call.outputs[0];
    to.origin += start * to.strides[axis_] * size_of(to.dtype);
    kernels::copy_box(call.inputs[input], to, box);
  }

 private:
  int axis_ = 0;
};

class TensorScatter final : public CacheWrite {
 public:
  void infer(Inference& node) override {
    wraps_ = layout::choice_index(node.attributes(), "mode", {"linear", "circular"}) == 1;
    define_output(node, check_inputs(node));
  }

 private:
  void write_item(const Call& call, const Box& box, int64_t start) const override {
    const int64_t capacity = call.outputs[0].shape[axis()];
    const int64_t length = call.inputs[kUpdate].shape[axis()];
    if (wraps_) {
      start = (start % capacity + capacity) % capacity;
    } else {
      check_start(box, start, capacity - length);
    }
    const int64_t wrapped = std::max<int64_t>(start + length - capacity, 0);
    place(call, box, kUpdate, start - capacity, {0, wrapped});
    place(call, box, kCache, 0, {wrapped, start});
    place(call, box, kUpdate, start, {start, start + length});
    place(call, box, kCache, 0, {start + length, capacity});
  }

  bool wraps_ = false;
};

/// lamina.ExtendCache(cache, update, starts, length): the cache up to the start, the update, and zeros up to
/// `length`.
class ExtendCache final : public CacheWrite {
 public:
  void infer(Inference& node) override {
    Shape shape = check_inputs(node);
    shape[axis()] = layout::int_input(node, 3, "length");
    define_output(node, shape);
  }

 private:
  void write_item(const Call& call, const Box& box, int64_t start) const override {
    const int64_t capacity = call.outputs[0].shape[axis()];
    const int64_t length = call.inputs[kUpdate].shape[axis()];
    check_start(box, start, std::min(capacity - length, call.inputs[kCache].shape[axis()]));
    place(call, box, kCache, 0, {0, start});
    place(call, box, kUpdate, start, {start, start + length});
    Box rest = box;
    rest[axis()] = intersect(box[axis()], {start + length, capacity});
    const int64_t zero = 0;
    if (!rest[axis()].empty()) kernels::fill_box(&zero, call.outputs[0], rest);
  }
};

class CausalConvWithState final : public Operator {
  enum Input : std::uint8_t { kX, kFilter, kBias, kPast };

 public:
  void infer(Inference& node) override {
    const DType dtype = float_dtype(node, {kX, kFilter, kBias, kPast});
    runs_in_float32(node, dtype);
    is_gated_ = layout::choice_index(node.attributes(), "activation", {"none", "silu", "swish"}) != 0;
    const Shape x = node.shape(kX, 3);
    const Expr taps = node.shape(kFilter, 3)[2];
    require_shape(node, kFilter, {x[1], 1, taps}, "the weight must be [channels, 1, kernel size]");
    node.require(logical_and(less(0, taps), less(0, x[1])), "the weight must not be empty");
    node.require(less(0, x[2]), "the input must have at least one position");
    const Shape state{x[0], x[1], taps - 1};
    require_shape(node, kBias, {x[1]}, "the bias must have an entry for each channel");
    require_shape(node, kPast, state, "past_state must be [batch, channels, kernel size - 1]");
    node.set_output(0, dtype, x);
    node.set_output(1, dtype, state);
    channels_ = x[1].is_constant() ? x[1].value() : static_dim(node, kFilter, 0);
  }

  bool lower(Builder& builder) const override {
    const Steps steps(builder);
    const ValueId x = steps.real_input(kX);
    const Expr length = steps.shape(x)[2];
    const Expr kept = steps.shape(steps.input(kFilter))[2] - 1;
    const ValueId all =
        steps.has_input(kPast) ? steps.append(steps.real_input(kPast), x, 2) : steps.pad_last(x, kept, 0, 0);
    const ValueId y =
        steps("Conv", {all, steps.real_input(kFilter), steps.real_input(kBias)}, {{"group", channels_}});
    steps.set_output(0, is_gated_ ? steps("Swish", {y}) : y);
    steps.set_output(1, layout::narrow(builder, all, 2, length, kept));
    return true;
  }

 private:
  int64_t channels_ = 0;
  bool is_gated_ = false;
};

}  // namespace

void register_caches(Registry& registry) {
  registry.add<TensorScatter>("TensorScatter", {2, 3});
  registry.add<ExtendCache>("lamina.ExtendCache", {4, 4});
  registry.add<CausalConvWithState>("CausalConvWithState", {2, 4, 2});
}

}  // namespace lamina::ops::transformer
