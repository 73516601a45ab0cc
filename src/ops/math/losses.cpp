#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/math/families.h"

namespace lamina::ops {
namespace {

/// NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which is the same after a LogSoftmax.
class Loss final : public Operator {
 public:
  explicit Loss(bool normalizes) : normalizes_(normalizes) {}

  void infer(Inference& node) override {
    dtype_ = check_domain(node.dtype(0), Domain::floats);
    if (!is_integer(node.dtype(1)))
      fail<ModelError>("the targets must be integers, not {}", name_of(node.dtype(1)));
    reduction_ = layout::choice<Reduction>(node.attributes(), "reduction", {"mean", "sum", "none"});
    const Shape scores = shape_with_channels(node);
    targets_ = node.shape(1, node.rank(0) - 1);
    for (size_t axis = 0; axis < targets_.size(); ++axis) {
      targets_[axis] = layout::same_dim(node, scores[axis == 0 ? 0 : axis + 1], targets_[axis],
                                        "the targets must have the shape of the scores, without the classes");
    }
    if (node.has_input(2)) {
      if (node.dtype(2) != dtype_)
        fail<ModelError>("the weights are {}, but the scores are {}", name_of(node.dtype(2)),
                         name_of(dtype_));
      node.require(equal(node.shape(2, 1)[0], scores[1]), "there must be a weight for each class");
    }
    node.set_output(0, dtype_, reduction_ == Reduction::none ? targets_ : Shape());
    node.set_output(1, dtype_, scores);
  }

  bool lower(Builder& builder) const override {
    const auto cast = [&](ValueId value, DType to) {
      if (builder.type(value).dtype == to) return value;
      return builder.add("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
    };
    // A sum of many losses would overflow float16.
    const DType wide = is_half(dtype_) ? DType::float32 : dtype_;
    ValueId scores = builder.input(0);
    if (normalizes_) {
      scores = builder.add("LogSoftmax", {scores}, {{"axis", int64_t{1}}});
      builder.replace_output(1, scores);
    }

    ValueId targets = cast(builder.input(1), DType::int64);
    ValueId ignored = kNoValue;
    if (builder.node().attributes.has("ignore_index")) {
      const Dims index{builder.node().attributes.get_int("ignore_index")};
      ignored = builder.add("Equal", {targets, builder.constant(tensor_of_ints(DType::int64, {}, index))});
    }
    const auto zero_ignored = [&](ValueId value) {
      if (ignored == kNoValue) return value;
      return builder.add("Where", {ignored, builder.constant(scalar(builder.type(value).dtype, 0)), value});
    };
    targets = zero_ignored(targets);

    const ValueId column = builder.add("Unsqueeze", {targets, builder.ints(Shape(1, Expr(1)))});
    const ValueId picked = builder.add("GatherElements", {scores, column}, {{"axis", int64_t{1}}});
    const ValueId weights =
        builder.input(2) != kNoValue
            ? builder.add("Gather", {cast(builder.input(2), wide), targets})
            : builder.add("Expand", {builder.constant(scalar(wide, 1)), builder.ints(targets_)});
    const ValueId unweighted = builder.add("Neg", {cast(builder.reshape(picked, targets_), wide)});
    ValueId loss = zero_ignored(builder.add("Mul", {unweighted, weights}));

    const auto total = [&](ValueId value) {
      return builder.add("ReduceSum", {value}, {{"keepdims", int64_t{0}}});
    };
    if (reduction_ != Reduction::none) loss = total(loss);
    if (reduction_ == Reduction::mean) loss = builder.add("Div", {loss, total(zero_ignored(weights))});
    builder.replace_output(0, cast(loss, dtype_));
    return true;
  }

 private:
  enum class Reduction : std::uint8_t { mean, sum, none };

  bool normalizes_;
  DType dtype_ = DType::undefined;
  Reduction reduction_ = Reduction::mean;
  Shape targets_;
};

}  // namespace

void register_losses(Registry& registry) {
  registry.add<Loss>("NegativeLogLikelihoodLoss", {2, 3}, false);
  registry.add<Loss>("SoftmaxCrossEntropyLoss", {2, 3, 2}, true);
}

}  // namespace lamina::ops
