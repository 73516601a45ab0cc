// What the importer needs for assertions, conditions and variables.

#include "ops/builder.h"
#include "ops/control/types.h"
#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {
namespace {

/// Makes a condition a rule. In a subgraph its result is left unknown, so that `After` needs the node that
/// has the subgraph to run.
class Assert final : public Operator {
 public:
  void infer(Inference& node) override {
    if (node.dtype(0) != DType::boolean) fail<ModelError>("the condition must be a bool");
    node.set_output(0, DType::boolean, {});
    node.static_shape(0);
    const std::optional<Expr> holds = control::scalar_of(node, 0);
    if (!holds) throw Blocked{0, Blocked::Need::value};
    const std::string message = node.attributes().get_string("message", "");
    node.require(sym::not_equal(*holds, 0), message.empty() ? "the assertion must hold" : message);
    if (!node.attributes().get_flag("is_nested")) node.output(0) = Type::of(scalar(DType::boolean, 1));
  }

  bool lower(Builder& builder) const override {
    builder.replace_output(0, builder.constant(scalar(DType::boolean, 1)));
    return true;
  }
};

/// Its first input, once the checks that give the others have run.
class After final : public Operator {
 public:
  void infer(Inference& node) override {
    node.output(0) = node.input(0);
    for (size_t index = 1; index < node.input_count(); ++index) {
      if (const std::optional<Expr> passed = control::scalar_of(node, index))
        node.require(sym::not_equal(*passed, 0), "the assertions must hold");
    }
  }

  bool lower(Builder& builder) const override {
    builder.replace_output(0, builder.input(0));
    return true;
  }
};

/// A variable whose value is not in the file still has its shape.
class Variable final : public Operator {
 public:
  void infer(Inference& node) override {
    node.output(0).dtype = dtype_from_code(node.attributes().get_int("dtype")).value_or(DType::undefined);
    node.runs_only_if(false, "no value: load a SavedModel that has it, or freeze the graph");
    if (!node.attributes().has("shape")) return;
    Shape shape;
    for (const int64_t dim : node.attributes().get_ints("shape"))
      shape.push_back(dim >= 0 ? dim
                               : node.surroundings().new_size("the variable's size is not in the file"));
    node.set_output(0, node.output(0).dtype, std::move(shape));
  }
};

void to_bool(Expander& x) {
  const Shape shape = x.shape(x.input(0));
  x.set_output(0, x.cast(shape.empty() ? x.input(0) : x.integer(sym::product(shape)), DType::boolean));
}

/// Along the last axis. The inputs are the real parts, the imaginary ones, and the length.
void fourier(Expander& x) {
  const auto axes = [&](ValueId plane) { return x("Unsqueeze", {plane, x.list({-1})}); };
  const ValueId real = axes(x.input(0));
  const ValueId pairs =
      x.input(1) == kNoValue ? real : x("Concat", {real, axes(x.input(1))}, {{"axis", int64_t{-1}}});
  const ValueId result =
      x("DFT", {pairs, x.input(2) == kNoValue ? kNoValue : x.reshape(x.input(2), {})}, x.attributes());
  const bool is_real = x.attributes().get_flag("inverse") && x.attributes().get_flag("onesided");
  for (const int part : {0, 1}) {
    const ValueId plane = x.narrow(result, x.rank(result) - 1, is_real ? 0 : part, 1);
    x.set_output(part, x("Squeeze", {plane, x.list({-1})}));
  }
}

}  // namespace

void register_checks(Registry& registry) {
  registry.add<Assert>("tf.Assert", {1, 1});
  registry.add<After>("tf.After", {1, Arity::kMany});
  registry.add<Variable>("tf.Variable", {0, 0});
  registry.add<Expansion>("tf.ToBool", {1, 1}, to_bool);
  registry.add<Expansion>("tf.Fourier", {1, 3, 2}, fourier);
}

}  // namespace lamina::ops::tensorflow
