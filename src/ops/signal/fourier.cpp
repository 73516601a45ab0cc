#include "kernels/signal/fourier.h"

#include <cmath>

#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/signal/families.h"

namespace lamina::ops {
namespace {

/// Transforms lines along `axis_` of the output. The first param is their length.
class LineTransform : public KernelOperator {
 public:
  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t length = operands.params[0];
    if (length > kernels::kLongestFourier) fail<InputError>("a transform of length {} is too long", length);
    Work work;
    int64_t lines = 1;
    for (int axis = 0; axis + 1 < std::ssize(box); ++axis) {
      if (axis == axis_) continue;
      lines *= box[axis].size();
      work.splits.push_back({axis});
    }
    const double elements = static_cast<double>(lines) * static_cast<double>(length);
    work.flops = 5 * elements * std::log2(static_cast<double>(length));
    work.cycles = work.flops / 8 + 6 * elements;
    work.scratch_bytes = kernels::fourier_scratch_bytes(length, lines);
    return work;
  }

 protected:
  static void require_parts(Inference& node, Expr parts) {
    node.require(logical_and(less_equal(1, parts), less_equal(parts, 2)),
                 "the last dim must be 1 for real numbers, or 2 for complex ones");
  }

  static void set_length(Inference& node, Expr length) {
    node.require(less_equal(1, length), "the length of a transform must be positive");
    node.add_param(length);
  }

  void keep_lines_whole(const Operands& operands, AxisMap& map) const {
    map.keep_whole(axis_);
    map.keep_whole(operands.outputs[0].rank() - 1);
  }

  int axis_ = 2;
};

class Dft final : public LineTransform {
 public:
  void infer(Inference& node) override {
    const DType dtype = check_domain(node.dtype(0), Domain::floats);
    node.runs_only_on(dtype, {DType::float32});
    inverse_ = node.attributes().get_flag("inverse");
    const bool onesided = node.attributes().get_flag("onesided");
    mirrored_ = inverse_ && onesided;
    Shape shape = node.shape(0);
    const int rank = node.rank(0);
    if (rank < 2)
      fail<ModelError>("the input needs an axis to transform and one for complex parts, but is {}",
                       shape_text(shape));
    require_parts(node, shape.back());
    if (node.has_input(2) && !node.input(2).constant) node.set_unknown_dims(0, dtype, rank);
    if (node.has_input(2)) layout::int_input(node, 2, "axis");
    axis_ = Inference::axis(node.has_input(2) ? node.constant_ints(2)[0] : -2, rank);
    if (axis_ == rank - 1) fail<ModelError>("the last axis holds complex parts, and cannot be transformed");

    const Expr usual = mirrored_ ? (shape[axis_] - 1) * 2 : shape[axis_];
    const Expr length = node.has_input(1) ? layout::int_input(node, 1, "dft_length") : usual;
    set_length(node, length);
    shape[axis_] = onesided && !inverse_ ? sym::floor_div(length, 2) + 1 : length;
    shape.back() = mirrored_ ? 1 : 2;
    node.set_output(0, dtype, shape);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    keep_lines_whole(operands, map);
    for (int axis = 0; axis + 1 < operands.outputs[0].rank(); ++axis) {
      if (axis != axis_) map.input(0)[axis] = AxisUse::same(axis);
    }
  }

  void run(const Call& call) const override {
    kernels::fourier_transform(
        {call.inputs[0], {}, call.outputs[0], axis_, call.params[0], inverse_, mirrored_}, call.box,
        call.scratch);
  }

 private:
  bool inverse_ = false;
  bool mirrored_ = false;
};

/// The second param is the step between frames.
class Stft final : public LineTransform {
 public:
  void infer(Inference& node) override {
    const DType dtype = check_domain(node.dtype(0), Domain::floats);
    node.runs_only_on(dtype, {DType::float32});
    // PyTorch leaves out the last axis of a real signal.
    const bool is_bare = node.input(0).shape && node.rank(0) == 2;
    const Shape signal = is_bare ? node.shape(0) : node.shape(0, 3);
    if (!is_bare) require_parts(node, signal[2]);
    const Expr step = layout::int_input(node, 1, "frame_step");
    node.require(less_equal(1, step), "'frame_step' must be positive");
    Expr length = node.has_input(3) ? layout::int_input(node, 3, "frame_length") : signal[1];
    if (node.has_input(2)) {
      if (node.dtype(2) != dtype)
        fail<ModelError>("the window is {}, but the signal is {}", name_of(node.dtype(2)), name_of(dtype));
      const Expr window = node.shape(2, 1)[0];
      length = node.has_input(3)
                   ? layout::same_dim(node, window, length, "the window must be as long as a frame")
                   : window;
    }
    set_length(node, length);
    node.add_param(min(step, signal[1]));
    node.require(less_equal(length, signal[1]), "the signal must be at least as long as a frame");
    const Expr bins = node.attributes().get_flag("onesided", true) ? sym::floor_div(length, 2) + 1 : length;
    node.set_output(0, dtype, {signal[0], sym::floor_div(signal[1] - length, step) + 1, bins, 2});
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    keep_lines_whole(operands, map);
    map.input(0)[0] = AxisUse::same(0);
    map.input(0)[1] = AxisUse::window(1, operands.params[1], 0, operands.params[0] - 1);
  }

  void run(const Call& call) const override {
    const View& signal = call.inputs[0];
    const bool is_bare = signal.rank() == 2;
    const int64_t length = call.params[0];
    const std::array shape{signal.shape[0], call.outputs[0].shape[1], length, is_bare ? 1 : signal.shape[2]};
    const std::array strides{signal.strides[0], call.params[1] * signal.strides[1], signal.strides[1],
                             is_bare ? 0 : signal.strides[2]};
    const View frames{signal.origin, signal.dtype, shape, strides};
    kernels::fourier_transform(
        {frames, call.has_input(2) ? call.inputs[2] : View(), call.outputs[0], axis_, length}, call.box,
        call.scratch);
  }
};

}  // namespace

void register_fourier(Registry& registry) {
  registry.add<Dft>("DFT", {1, 3});
  registry.add<Stft>("STFT", {2, 4});
}

}  // namespace lamina::ops
