// Operators that turn each line of a tensor into one element.

#include "kernels/math/reduce.h"

#include <bit>

#include "kernels/math/convert.h"
#include "ops/builder.h"
#include "ops/math/checks.h"
#include "ops/math/families.h"
#include "ops/math/values.h"

namespace lamina::ops {
namespace {

using kernels::AxisSet;
using kernels::Binary;
using kernels::has_axis;
using kernels::Reduction;

class Reducer : public KernelOperator {
 public:
  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (int axis = 0; axis < operands.inputs[0].rank(); ++axis) {
      if (!has_axis(axes_, axis)) {
        map.input(0)[axis] = AxisUse::same(output_axis(axis));
      } else if (takes_parts(operands.inputs[0].dtype)) {
        map.input(0)[axis] = AxisUse::reduce();
      }
    }
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  Work work(const Operands& operands, BoxSpan box) const override {
    const auto count = static_cast<double>(volume(input_box(operands.inputs[0], box, nullptr)));
    return {.flops = count, .cycles = count * cycles_per_element() + 20 * static_cast<double>(volume(box))};
  }

  void run(const Call& call) const final {
    const Box box = input_box(call.inputs[0], call.box, call.part);
    const Part whole{{}, 0, true};
    const Part& part = call.part != nullptr ? *call.part : whole;
    reduce({call.inputs[0], axes_, box, part.seen, part.last}, call);
  }

 protected:
  virtual bool takes_parts(DType dtype) const = 0;
  virtual double cycles_per_element() const { return 0.3; }
  virtual void reduce(const kernels::ReducedBox& source, const Call& call) const = 0;

  /// Sets every output.
  void define(Inference& node, DType dtype, AxisSet axes, bool keep_dims) {
    axes_ = axes;
    keep_dims_ = keep_dims;
    for (size_t index = 0; index < node.output_count(); ++index) {
      node.set_output(index, dtype, reduced_shape(node.shape(0), axes, keep_dims));
    }
  }

  AxisSet axes() const { return axes_; }

 private:
  int output_axis(int axis) const {
    return keep_dims_ ? axis : axis - std::popcount(axes_ & (kernels::axis_bit(axis) - 1));
  }

  Box input_box(const View& input, BoxSpan box, const Part* part) const {
    Box result = part != nullptr ? Box(part->box) : whole_box(input.shape);
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (!has_axis(axes_, axis)) result[axis] = box[output_axis(axis)];
    }
    return result;
  }

  AxisSet axes_ = 0;
  bool keep_dims_ = true;
};

class Reduce : public Reducer {
 public:
  explicit Reduce(Reduction reduction) : reduction_(reduction) {}

  void infer(Inference& node) override {
    const bool compares = reduction_ == Reduction::max || reduction_ == Reduction::min;
    const DType dtype = check_domain(node.dtype(0), compares ? Domain::any : Domain::numbers);
    const bool keep_dims = node.attributes().get_flag("keepdims", true);
    const int rank = node.rank(0);
    std::vector<int64_t> listed;
    try {
      if (node.has_input(1)) listed = node.constant_ints(1);
    } catch (const Blocked&) {
      if (keep_dims) node.set_unknown_dims(0, dtype, rank);
      throw;
    }
    if (listed.empty() && !node.attributes().get_flag("noop_with_empty_axes")) listed = axes_from(0, rank);
    define(node, dtype, axis_set(listed, rank), keep_dims);
  }

  void infer_values(Inference& node) const override {
    const std::optional<Binary> op = operation();
    if (!op || !node.can_track(0)) return;
    if (const std::optional<Elements> elements = elements_of(node.input(0))) {
      return fold_elements(node, *op, *elements);
    }
    const std::optional<Extremes>& extremes = node.input(0).extremes;
    if (extremes && (op == Binary::min || op == Binary::max) && std::popcount(axes()) == node.rank(0) &&
        sym::proven(sym::less(0, sym::product(node.shape(0))))) {
      node.set_elements(0, {{op == Binary::min ? extremes->min : extremes->max}});
    }
  }

 private:
  bool takes_parts(DType dtype) const override { return can_reduce_in_parts(reduction_, dtype); }
  double cycles_per_element() const override { return reduction_ == Reduction::log_sum_exp ? 1.5 : 0.3; }

  void reduce(const kernels::ReducedBox& source, const Call& call) const override {
    kernels::reduce(reduction_, source, call.outputs[0]);
  }

  std::optional<Binary> operation() const {
    switch (reduction_) {
      case Reduction::sum: return Binary::add;
      case Reduction::product: return Binary::mul;
      case Reduction::min: return Binary::min;
      case Reduction::max: return Binary::max;
      default: return std::nullopt;
    }
  }

  void fold_elements(Inference& node, Binary op, const Elements& elements) const {
    const Dims shape = node.static_shape(0);
    const auto count = static_cast<size_t>(checked_product(*static_dims(*node.output(0).shape)));
    // The kernel takes floats in another order. That cannot matter for two, and the sum of more might round.
    const bool rounds = is_float(node.dtype(0)) && (op == Binary::add || op == Binary::mul);
    if (elements.empty() || (rounds && elements.size() > 2 * count)) return;
    Elements results;
    for (int64_t position = 0; position < std::ssize(elements); ++position) {
      size_t target = 0;
      int64_t stride = std::ssize(elements);
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        stride /= shape[axis];
        if (!has_axis(axes(), axis)) target = target * shape[axis] + position / stride % shape[axis];
      }
      // Row-major order meets the lines' first elements in the order of their results.
      if (target == results.size()) {
        results.push_back(elements[position]);
      } else if (const MaybeElement next =
                     binary_value(node, op, node.dtype(0), results[target], elements[position])) {
        results[target] = *next;
      } else {
        return;
      }
    }
    node.set_elements(0, std::move(results));
  }

  Reduction reduction_;
};

/// The mean and the variance along the attribute `axes`, with dims kept, and in at least float32.
class Moments : public Reducer {
 public:
  void infer(Inference& node) override {
    if (!node.has_output(0) || !node.has_output(1)) fail<ModelError>("both outputs must be present");
    const DType dtype = kernels::computed_as(check_domain(node.dtype(0), Domain::floats));
    define(node, dtype, axis_set(node.attributes().get_ints("axes"), node.rank(0)), true);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    Reducer::map_axes(operands, map);
    for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) map.output(1)[axis] = AxisUse::same(axis);
  }

 private:
  bool takes_parts(DType /*dtype*/) const override { return true; }
  double cycles_per_element() const override { return 0.5; }

  void reduce(const kernels::ReducedBox& source, const Call& call) const override {
    moments(source, call.outputs[0], call.outputs[1]);
  }
};

class ArgExtreme : public Reducer {
 public:
  explicit ArgExtreme(bool largest) : extreme_{largest} {}

  void infer(Inference& node) override {
    node.output(0).dtype = DType::int64;
    check_domain(node.dtype(0), Domain::numbers);
    const Attributes& attributes = node.attributes();
    const int axis = Inference::axis(attributes.get_int("axis", 0), node.rank(0));
    extreme_.last = attributes.get_flag("select_last_index");
    define(node, DType::int64, kernels::axis_bit(axis), attributes.get_flag("keepdims", true));
    node.require(sym::logical_or(sym::less(0, node.shape(0)[axis]),
                                 sym::equal(sym::product(*node.output(0).shape), 0)),
                 "an empty axis has no extreme element");
  }

 private:
  bool takes_parts(DType /*dtype*/) const override { return false; }
  double cycles_per_element() const override { return 1; }

  void reduce(const kernels::ReducedBox& source, const Call& call) const override {
    find_extreme(extreme_, source, call.outputs[0]);
  }

  kernels::Extreme extreme_;
};

/// A reduction over all axes after the channels. Without a name for it, the Lp norm.
class GlobalPool : public Operator {
 public:
  explicit GlobalPool(std::string_view reduction) : reduction_(reduction) {}

  void infer(Inference& node) override {
    const Shape& shape = shape_with_channels(node);
    axes_ = axes_from(2, node.rank(0));
    if (reduction_.empty()) {
      p_ = node.attributes().get_int("p", 2);
      if (p_ < 1) fail<ModelError>("p is {}, but must be at least 1", p_);
      if (p_ <= 2) reduction_ = p_ == 1 ? "ReduceL1" : "ReduceL2";
    }
    node.set_output(0, check_domain(node.dtype(0), Domain::floats),
                    reduced_shape(shape, axis_set(axes_, node.rank(0)), true));
  }

  bool lower(Builder& builder) const override {
    const ValueId x = builder.input(0);
    const DType dtype = builder.type(x).dtype;
    const auto reduce = [&](std::string_view op, ValueId value) {
      return builder.add(std::string(op), {value, builder.constant(int_list(axes_))},
                         {{"noop_with_empty_axes", int64_t{1}}});
    };
    const auto power = [&](ValueId value, double exponent) {
      return builder.add("Pow", {value, builder.constant(scalar(kernels::computed_as(dtype), exponent))});
    };
    const auto p = static_cast<double>(p_);
    builder.replace_output(
        0, reduction_.empty() ? power(reduce("ReduceL1", power(x, p)), 1 / p) : reduce(reduction_, x));
    return true;
  }

 private:
  std::string_view reduction_;
  std::vector<int64_t> axes_;
  int64_t p_ = 0;
};

constexpr std::pair<std::string_view, Reduction> kReductions[] = {
    {"ReduceL1", Reduction::l1},          {"ReduceL2", Reduction::l2},
    {"ReduceLogSum", Reduction::log_sum}, {"ReduceLogSumExp", Reduction::log_sum_exp},
    {"ReduceMax", Reduction::max},        {"ReduceMean", Reduction::mean},
    {"ReduceMin", Reduction::min},        {"ReduceProd", Reduction::product},
    {"ReduceSum", Reduction::sum},        {"ReduceSumSquare", Reduction::sum_square},
};

}  // namespace

void register_reductions(Registry& registry) {
  for (const auto& [name, reduction] : kReductions) registry.add<Reduce>(name, {1, 2}, reduction);
  registry.add<ArgExtreme>("ArgMax", {1, 1}, true);
  registry.add<ArgExtreme>("ArgMin", {1, 1}, false);
  registry.add<GlobalPool>("GlobalAveragePool", {1, 1}, "ReduceMean");
  registry.add<GlobalPool>("GlobalMaxPool", {1, 1}, "ReduceMax");
  registry.add<GlobalPool>("GlobalLpPool", {1, 1}, "");
  registry.add<Moments>("lamina.Moments", {1, 1, 2});
}

}  // namespace lamina::ops
