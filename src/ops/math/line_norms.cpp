// Operators that rewrite each line of a tensor as a whole.

#include <bit>

#include "kernels/math/normalize.h"
#include "ops/math/checks.h"
#include "ops/math/families.h"
#include "ops/math/formulas.h"
#include "ops/math/values.h"

namespace lamina::ops {
namespace {

using kernels::has_axis;
using kernels::ReducedBox;
using kernels::Reduction;

/// Lines shorter than this fit in any tile.
constexpr int64_t kLongLine = 4096;

class LineOperator : public KernelOperator {
 public:
  explicit LineOperator(double cycles_per_element) : cycles_(cycles_per_element) {}

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (size_t index = 0; index < operands.inputs.size(); ++index) map.broadcast(operands, index);
    for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) {
      if (has_axis(axes_, axis)) map.keep_whole(axis);
      for (size_t index = 1; index < operands.outputs.size() && !has_axis(axes_, axis); ++index) {
        if (operands.has_output(index)) map.output(index)[axis] = AxisUse::same(axis);
      }
    }
  }

  Layout layout(const Operands& /*operands*/) const override {
    return {.follows_input = true, .in_place = 1};
  }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    const auto count = static_cast<double>(volume(box));
    return {.flops = 4 * count, .cycles = cycles_ * count};
  }

 protected:
  void define(Inference& node, DType dtype, DimSpan axes) {
    axes_ = axis_set(axes, node.rank(0));
    node.set_output(0, dtype, node.shape(0));
  }

  /// For floats, along the attribute `axis`.
  void define_along_axis(Inference& node) {
    define(node, check_domain(node.dtype(0), Domain::floats), Dims{node.attributes().get_int("axis", -1)});
  }

  /// Whether to lower into reductions and elementwise passes, none of which needs a whole line at once.
  bool goes_in_passes(const Builder& builder) const {
    const Shape& shape = *builder.type(builder.input(0)).shape;
    Shape line;
    for (const int64_t axis : axis_list()) line.push_back(shape[axis]);
    return !sym::proven(sym::less(sym::product(line), kLongLine)) && builder.is_frugal();
  }

  std::vector<int64_t> axis_list() const {
    std::vector<int64_t> list;
    for (kernels::AxisSet rest = axes_; rest != 0; rest &= rest - 1) list.push_back(std::countr_zero(rest));
    return list;
  }

  kernels::AxisSet axes() const { return axes_; }
  ReducedBox source(const Call& call) const { return {call.inputs[0], axes_, call.box}; }

 private:
  double cycles_;
  kernels::AxisSet axes_ = 0;
};

/// Also LogSoftmax and Hardmax.
class Softmax : public LineOperator {
 public:
  using Kernel = void (*)(const ReducedBox&, const View&);
  explicit Softmax(Kernel kernel) : LineOperator(2), kernel_(kernel) {}

  void infer(Inference& node) override {
    if (!node.attributes().get_flag("flatten")) return define_along_axis(node);
    // Before opset 13, the axis and all those after it counted as one.
    const int first = Inference::axis(node.attributes().get_int("axis"), node.rank(0));
    define(node, check_domain(node.dtype(0), Domain::floats), axes_from(first, node.rank(0)));
  }

  bool lower(Builder& builder) const override {
    if (kernel_ == kernels::hardmax || !goes_in_passes(builder)) return false;
    const Formulas f(builder);
    const ValueId x = f.input(0);
    const ValueId shifted = f("Sub", x, f.reduce("ReduceMax", x, axis_list()));
    const ValueId powers = builder.add("Exp", {shifted});
    const ValueId sum = f.reduce("ReduceSum", powers, axis_list());
    f.replace_output(0, kernel_ == kernels::softmax ? f("Div", powers, sum)
                                                    : f("Sub", shifted, builder.add("Log", {sum})));
    return true;
  }

  void run(const Call& call) const override { kernel_(source(call), call.outputs[0]); }

 private:
  Kernel kernel_;
};

class LpNormalization : public LineOperator {
 public:
  LpNormalization() : LineOperator(0.7) {}

  void infer(Inference& node) override {
    const int64_t p = node.attributes().get_int("p", 2);
    if (p != 1 && p != 2) fail<ModelError>("p is {}, but must be 1 or 2", p);
    norm_ = p == 1 ? Reduction::l1 : Reduction::l2;
    define_along_axis(node);
  }

  bool lower(Builder& builder) const override {
    if (!goes_in_passes(builder)) return false;
    const Formulas f(builder);
    const ValueId x = f.input(0);
    const ValueId norm = f.reduce(norm_ == Reduction::l1 ? "ReduceL1" : "ReduceL2", x, axis_list());
    // A line of zeros stays so.
    const ValueId divisor = builder.add("Where", {f("Equal", norm, f.number(0)), f.number(1), norm});
    f.replace_output(0, f("Div", x, divisor));
    return true;
  }

  void run(const Call& call) const override { lp_normalize(norm_, source(call), call.outputs[0]); }

 private:
  Reduction norm_ = Reduction::l2;
};

/// Not centred, this is RMSNormalization. Lamina's own forms list their `axes`, which need not be the last.
class LayerNormalization : public LineOperator {
 public:
  LayerNormalization(bool centered, bool lists_axes)
      : LineOperator(1), centered_(centered), lists_axes_(lists_axes) {}

  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    check_domain(node.dtype(0), Domain::floats);
    const DType dtype = check_domain(node.common_dtype(centered_ ? 0 : 1, 3), Domain::floats);
    const int64_t stash_code = attributes.get_int("stash_type", 1);
    const DType stash = dtype_from_code(stash_code).value_or(DType::undefined);
    if (!is_float(stash))
      fail<ModelError>("stash_type is {}, which is not the number of a float type", stash_code);
    for (size_t index = 0; index < node.output_count(); ++index)
      node.output(index).dtype = index == 0 ? dtype : stash;
    epsilon_ = attributes.get_float("epsilon", 1e-5f);
    const int first = Inference::axis(attributes.get_int("axis", -1), node.rank(0));
    define(node, dtype, lists_axes_ ? attributes.get_ints("axes") : axes_from(first, node.rank(0)));
    node.input(1);  // The scale is required; only the bias is optional.
    for (const size_t index : {1, 2}) {
      require_broadcast_to_first(node, index);
      node.set_output(index, stash, reduced_shape(node.shape(0), axes(), true));
    }
  }

  bool lower(Builder& builder) const override {
    if (!goes_in_passes(builder)) return false;
    const Formulas f(builder);
    const ValueId x = f.input(0);
    const auto [mean, variance] = f.moments(x, axis_list());
    const ValueId mean_square = centered_ ? variance : f("Add", variance, f("Mul", mean, mean));
    const ValueId factor =
        f("Div", f.number(1), builder.add("Sqrt", {f("Add", mean_square, f.number(epsilon_))}));
    const ValueId standard = f("Mul", centered_ ? f("Sub", x, mean) : x, factor);
    const ValueId scaled = f("Mul", standard, f.input(1));
    f.replace_output(0, builder.input(2) == kNoValue ? scaled : f("Add", scaled, f.input(2)));
    f.replace_output(1, mean);
    f.replace_output(2, factor);
    return true;
  }

  Layout layout(const Operands& operands) const override {
    // Scaling may be a second pass, which must not find the input overwritten in a parameter's guise.
    Layout layout = LineOperator::layout(operands);
    for (const View& parameter : operands.inputs.subspan(1)) {
      if (parameter && checked_product(parameter.shape) >= checked_product(operands.inputs[0].shape))
        layout.in_place = 0;
    }
    return layout;
  }

  void run(const Call& call) const override {
    kernels::Standardization how{centered_, epsilon_, call.inputs[1]};
    if (call.has_input(2)) how.bias = call.inputs[2];
    if (call.has_output(1)) how.mean = call.outputs[1];
    if (call.has_output(2)) how.inverse_deviation = call.outputs[2];
    standardize(how, source(call), call.outputs[0]);
  }

 private:
  bool centered_;
  bool lists_axes_;
  double epsilon_ = 0;
};

/// CumSum and CumProd.
class Accumulate : public LineOperator {
 public:
  explicit Accumulate(Reduction reduction) : LineOperator(4), reduction_(reduction) {}

  void infer(Inference& node) override {
    exclusive_ = node.attributes().get_flag("exclusive");
    reverse_ = node.attributes().get_flag("reverse");
    const DType dtype = check_domain(node.dtype(0), Domain::numbers);
    node.set_output(0, dtype, node.shape(0));  // It does not wait for the axis.
    const std::vector<int64_t> listed = node.constant_ints(1);
    if (listed.size() != 1) fail<ModelError>("the axis must be one number, not {}", listed.size());
    axis_ = Inference::axis(listed[0], node.rank(0));
    define(node, dtype, listed);
  }

  void infer_values(Inference& node) const override {
    std::optional<Elements> elements = elements_of(node.input(0));
    if (!elements || node.rank(0) != 1 || is_float(node.dtype(0))) return;
    const bool adds = reduction_ == Reduction::sum;
    Element total{adds ? 0 : 1};
    for (size_t i = 0; i < elements->size(); ++i) {
      Element& element = (*elements)[reverse_ ? elements->size() - 1 - i : i];
      const MaybeElement next = binary_value(node, adds ? kernels::Binary::add : kernels::Binary::mul,
                                             node.dtype(0), total, element);
      if (!next) return;
      element = exclusive_ ? total : *next;
      total = *next;
    }
    node.set_elements(0, *std::move(elements));
  }

  void run(const Call& call) const override {
    Dims input_strides;
    Dims output_strides;
    accumulate(reduction_, exclusive_, {directed(call.inputs[0], input_strides), axes(), call.box},
               directed(call.outputs[0], output_strides));
  }

 private:
  /// The view in the direction of accumulation. `strides` gives it storage.
  View directed(View view, Dims& strides) const {
    if (!reverse_) return view;
    strides = Dims(view.strides);
    view.origin += (view.shape[axis_] - 1) * strides[axis_] * size_of(view.dtype);
    strides[axis_] = -strides[axis_];
    view.strides = strides;
    return view;
  }

  Reduction reduction_;
  int axis_ = 0;
  bool exclusive_ = false;
  bool reverse_ = false;
};

}  // namespace

void register_line_norms(Registry& registry) {
  registry.add<Softmax>("Softmax", {1, 1}, kernels::softmax);
  registry.add<Softmax>("LogSoftmax", {1, 1}, kernels::log_softmax);
  registry.add<Softmax>("Hardmax", {1, 1}, kernels::hardmax);
  registry.add<LpNormalization>("LpNormalization", {1, 1});
  registry.add<LayerNormalization>("LayerNormalization", {2, 3, 3}, true, false);
  registry.add<LayerNormalization>("RMSNormalization", {2, 2}, false, false);
  registry.add<LayerNormalization>("lamina.LayerNorm", {2, 3}, true, true);
  registry.add<LayerNormalization>("lamina.RMSNorm", {2, 3}, false, true);
  registry.add<Accumulate>("CumSum", {2, 2}, Reduction::sum);
  registry.add<Accumulate>("CumProd", {2, 2}, Reduction::product);
}

}  // namespace lamina::ops
