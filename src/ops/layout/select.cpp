// Operators that choose elements by their position or their value.
#include "kernels/layout/select.h"

#include "kernels/copy.h"
#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

/// Beyond every diagonal of any matrix, and still safe to add an index to.
constexpr int64_t kFarDiagonal = int64_t{1} << 61;

int64_t clamp_diagonal(int64_t k) { return std::clamp(k, -kFarDiagonal, kFarDiagonal); }

/// The param is the number of the last diagonal that is kept.
class Trilu final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    upper_ = node.attributes().get_flag("upper", true);
    if (node.rank(0) < 2)
      fail<ModelError>("the input must hold matrices, but is {}", shape_text(node.shape(0)));
    node.set_output(0, node.dtype(0), node.shape(0));
    node.add_param(node.has_input(1) ? int_input(node, 1, "k") : Expr(0));
  }

  void infer_values(Inference& node) const override { node.move_elements(*this); }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override { map_same_axes(map, 0); }

  void run(const Call& call) const override {
    const int64_t k = clamp_diagonal(call.params[0]);
    const Interval kept = upper_ ? Interval{k, kFarDiagonal} : Interval{-kFarDiagonal, k + 1};
    kernels::keep_diagonals(call.inputs[0], call.outputs[0], call.box, kept);
  }

 private:
  bool upper_ = true;
};

class EyeLike final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    node.consume(0);
    const int64_t code = node.attributes().get_int("dtype", 0);
    const std::optional<DType> dtype = node.attributes().has("dtype") ? dtype_from_code(code) : node.dtype(0);
    if (!dtype) fail<UnsupportedError>("'dtype' is {}, which is no element type that Lamina has", code);
    node.set_output(0, *dtype, node.shape(0, 2));
    diagonal_ = clamp_diagonal(node.attributes().get_int("k", 0));
    one_ = scalar(*dtype, 1);
  }

  void map_axes(const Operands& /*operands*/, AxisMap& /*map*/) const override {}

  void run(const Call& call) const override {
    constexpr std::array<int64_t, 2> kNoStrides{};
    const View ones{one_.data<std::byte>(), one_.dtype(), call.outputs[0].shape, kNoStrides};
    kernels::keep_diagonals(ones, call.outputs[0], call.box, {diagonal_, diagonal_ + 1});
  }

 private:
  int64_t diagonal_ = 0;
  Tensor one_;
};

class OneHot final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    node.output(0).dtype = node.dtype(2);
    Shape shape = node.shape(0);
    axis_ = Inference::axis(node.attributes().get_int("axis", -1), node.rank(0) + 1);
    node.require(equal(node.shape(2, 1)[0], 2), "'values' must hold the off and the on value");
    const Expr size = depth(node);
    node.require(less_equal(0, size), "'depth' must not be negative");
    shape.insert(shape.begin() + axis_, size);
    node.set_output(0, node.dtype(2), shape);
  }

  void infer_values(Inference& node) const override { node.move_elements(*this, 0b100); }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (int axis = 0; axis < operands.inputs[0].rank(); ++axis) {
      map.input(0)[axis] = AxisUse::same(axis < axis_ ? axis : axis + 1);
    }
  }

  void run(const Call& call) const override {
    kernels::one_hot(call.inputs[0], call.inputs[2], call.outputs[0], call.box, axis_);
  }

 private:
  static Expr depth(Inference& node) {
    if (!is_float(node.dtype(1))) return int_input(node, 1, "depth");
    require_one_element(node, 1, "depth");
    node.consume(1);
    const std::optional<Elements> known = elements_of(node.input(1));
    if (known && known->front().roundings == 0)
      return trunc_div(known->front().numerator, known->front().denominator);
    if (!node.input(1).constant) node.set_unknown_dims(0, node.dtype(2), node.rank(0) + 1);
    const double value = to_doubles(node.constant(1))[0];
    if (!(value > -1 && value < 0x1p62)) fail<ModelError>("'depth' is {}, which is not a size", value);
    return static_cast<int64_t>(value);
  }

  int axis_ = 0;
};

class ReverseSequence final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const int64_t batch_axis = node.attributes().get_int("batch_axis", 1);
    const int64_t time_axis = node.attributes().get_int("time_axis", 0);
    if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
      fail<ModelError>("'batch_axis' and 'time_axis' are {} and {}, but must be 0 and 1 in either order",
                       batch_axis, time_axis);
    }
    batch_ = Inference::axis(batch_axis, node.rank(0));
    time_ = Inference::axis(time_axis, node.rank(0));
    if (node.dtype(1) != DType::int64)
      fail<ModelError>("'sequence_lens' must be int64, not {}", name_of(node.dtype(1)));
    node.require(equal(node.shape(1, 1)[0], node.shape(0)[batch_]), "each sequence needs one length");
    node.set_output(0, node.dtype(0), node.shape(0));
  }

  void infer_values(Inference& node) const override { keep_all_elements(node, *this); }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map_same_axes(map, 0);
    map.input(0)[time_] = {};
    map.input(1)[0] = AxisUse::same(batch_);
  }

  void run(const Call& call) const override {
    const View& input = call.inputs[0];
    Dims backwards(input.strides);
    backwards[time_] = -backwards[time_];
    Box box(call.box);
    for (int64_t item = call.box[batch_].begin; item < call.box[batch_].end; ++item) {
      const int64_t length = call.inputs[1].data<int64_t>()[item * call.inputs[1].strides[0]];
      if (length < 0 || length > input.shape[time_]) {
        fail<InputError>("sequence {} has length {}, but must have 0 to {}", item, length,
                         input.shape[time_]);
      }
      std::byte* last = input.origin + (length - 1) * input.strides[time_] * size_of(input.dtype);
      box[batch_] = {item, item + 1};
      box[time_] = intersect(call.box[time_], {0, length});
      kernels::copy_box({last, input.dtype, input.shape, backwards}, call.outputs[0], box);
      box[time_] = intersect(call.box[time_], {length, input.shape[time_]});
      kernels::copy_box(input, call.outputs[0], box);
    }
  }

 private:
  int batch_ = 1;
  int time_ = 0;
};

class TopK final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    if (node.has_output(1)) node.output(1).dtype = DType::int64;
    Shape shape = node.shape(0);
    axis_ = Inference::axis(node.attributes().get_int("axis", -1), node.rank(0));
    largest_ = node.attributes().get_flag("largest", true);
    const Expr k = int_input(node, 1, "K");
    node.require(less_equal(0, k), "K must not be negative");
    node.require(less_equal(k, shape[axis_]), "K must not exceed the axis");
    shape[axis_] = k;
    node.set_output(0, node.dtype(0), shape);
    node.set_output(1, DType::int64, shape);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.keep_whole(axis_);
    for (int axis = 0; axis < operands.inputs[0].rank(); ++axis) {
      if (axis == axis_) continue;
      map.input(0)[axis] = AxisUse::same(axis);
      if (operands.has_output(1)) map.output(1)[axis] = AxisUse::same(axis);
    }
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t k = operands.outputs[0].shape[axis_];
    const double rows = static_cast<double>(volume(box)) / static_cast<double>(std::max<int64_t>(k, 1));
    return {.cycles = rows * static_cast<double>(4 * operands.inputs[0].shape[axis_] + 100 * k),
            .scratch_bytes = kernels::top_k_scratch_bytes(k)};
  }

  void run(const Call& call) const override {
    kernels::top_k(call.inputs[0], call.outputs[0], call.has_output(1) ? call.outputs[1] : View{}, call.box,
                   axis_, largest_, call.scratch);
  }

 private:
  int axis_ = 0;
  bool largest_ = true;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_select(Registry& registry) {
  registry.add<layout::Trilu>("Trilu", {1, 2});
  registry.add<layout::EyeLike>("EyeLike", {1, 1});
  registry.add<layout::OneHot>("OneHot", {3, 3});
  registry.add<layout::ReverseSequence>("ReverseSequence", {2, 2});
  registry.add<layout::TopK>("TopK", {2, 2, 2});
}
