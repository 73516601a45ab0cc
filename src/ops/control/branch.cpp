#include <array>

#include "ops/control/families.h"
#include "ops/control/tensors.h"
#include "ops/control/types.h"

namespace lamina::ops::control {
namespace {

using SubgraphResult = Surroundings::SubgraphResult;

/// What holds of a value that is one of two.
class Chooser {
 public:
  Chooser(Inference& node, const Locals& locals, std::optional<Expr> condition)
      : node_(node), locals_(locals), condition_(condition) {}

  Type choose(const Type& a, const Type& b) {
    Type type{.dtype = common_dtype(a.dtype, b.dtype)};
    if (a.present || b.present) type.present = size(a.present.value_or(1), b.present.value_or(1), 1);
    if (a.sequence || b.sequence) {
      const auto length = [](const Type& side) { return side.sequence ? side.sequence->length : Expr(0); };
      type.sequence = std::make_shared<const Type::Sequence>(Type::Sequence{size(length(a), length(b))});
    }
    if (!type.is_tensor()) {
      type.shape = locals_.hide(holds_nothing(a)   ? b.shape
                                : holds_nothing(b) ? a.shape
                                                   : common_shape(a.shape, b.shape));
      return type;
    }
    if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return type;
    type.shape.emplace();
    for (size_t axis = 0; axis < a.shape->size(); ++axis)
      type.shape->push_back(size((*a.shape)[axis], (*b.shape)[axis]));
    if (&a == &b && a.constant) return a;
    if (*a.shape == *b.shape) type.elements = elements(a, b);
    return type;
  }

 private:
  std::optional<Expr> formula(Expr a, Expr b) const {
    if (locals_.occur_in(a) || locals_.occur_in(b)) return std::nullopt;
    if (a == b) return a;
    return condition_ ? std::optional(sym::select(*condition_, a, b)) : std::nullopt;
  }

  Expr size(Expr a, Expr b, std::optional<Expr> most = {}) {
    if (const std::optional<Expr> known = formula(a, b)) return *known;
    for (const auto& [first, second, symbol] : sizes_) {
      if (first == a && second == b) return symbol;
    }
    if (!locals_.occur_in(a) && !locals_.occur_in(b)) most = sym::max(a, b);
    sizes_.push_back({a, b, node_.surroundings().new_size("it is decided inside a branch", 0, most)});
    return sizes_.back()[2];
  }

  std::shared_ptr<const Elements> elements(const Type& a, const Type& b) const {
    std::optional<Elements> result = elements_of(a);
    const std::optional<Elements> other = elements_of(b);
    if (!result || !other || is_float(a.dtype)) return nullptr;
    for (size_t index = 0; index < result->size(); ++index) {
      const std::optional<Expr> known = formula((*result)[index].numerator, (*other)[index].numerator);
      if (!known) return nullptr;
      (*result)[index].numerator = *known;
    }
    return std::make_shared<const Elements>(*std::move(result));
  }

  Inference& node_;
  const Locals& locals_;
  std::optional<Expr> condition_;
  std::vector<std::array<Expr, 3>> sizes_;
};

class If final : public DynamicOperator {
 public:
  void infer(Inference& node) override {
    if (node.node().subgraphs.size() != 2) fail<ModelError>("it needs two branches");
    std::optional<Expr> condition = scalar_of(node, 0);
    if (condition) condition = sym::not_equal(*condition, 0);
    if (condition && condition->is_constant()) taken_ = sym::proven(*condition) ? 0 : 1;

    const Locals locals(node);
    const std::vector<Type> captures = input_types(node, 1);
    const std::array<Expr, 2> when{condition.value_or(1), condition ? sym::logical_not(*condition) : 1};
    std::array<SubgraphResult, 2> branches;
    for (size_t side = 0; side < 2; ++side) {
      if (sym::refuted(when[side])) {
        branches[side].failure = "it is never taken";
        continue;
      }
      branches[side] = node.surroundings().infer_subgraph(side, captures, when[side]);
      if (branches[side].failure.empty() && branches[side].outputs.size() != node.output_count()) {
        fail<ModelError>("it has {} outputs, but a branch has {}", node.output_count(),
                         branches[side].outputs.size());
      }
    }
    if (!branches[0].failure.empty() && !branches[1].failure.empty())
      throw ModelError(branches[taken_.value_or(0)].failure);
    require_branch_rules(node, locals, branches, when,
                         condition && node.surroundings().is_from_input_sizes(*condition));

    const SubgraphResult& first = branches[branches[0].failure.empty() ? 0 : 1];
    const SubgraphResult& second = branches[branches[1].failure.empty() ? 1 : 0];
    Chooser chooser(node, locals, condition);
    for (size_t index = 0; index < node.output_count(); ++index) {
      if (node.has_output(index))
        node.output(index) = chooser.choose(first.outputs[index], second.outputs[index]);
    }
  }

  std::optional<size_t> taken_subgraph() const override { return taken_; }

  void run(const DynamicCall& call) const override {
    std::vector<Data> results =
        call.subgraphs.call(scalar_in(call.inputs[0]) != 0 ? 0 : 1, call.inputs.subspan(1));
    std::move(results.begin(), results.end(), call.outputs.begin());
  }

 private:
  /// A branch's rules bind only the inputs that take it. Where data decides, all that can be said up front
  /// is that a branch that can run must be taken; the branch checks the rest when it is taken.
  static void require_branch_rules(Inference& node, const Locals& locals,
                                   const std::array<SubgraphResult, 2>& branches,
                                   const std::array<Expr, 2>& when, bool sizes_decide) {
    std::array<Expr, 2> can_run{};
    for (size_t side = 0; side < 2; ++side) {
      can_run[side] = branches[side].failure.empty() ? 1 : 0;
      if (sym::refuted(can_run[side]) && !when[side].is_constant())
        node.require(sym::logical_not(when[side]), branches[side].failure);
      for (const auto& [condition, why] : branches[side].rules) {
        if (locals.occur_in(condition)) continue;
        can_run[side] = sym::logical_and(can_run[side], condition);
        if (sizes_decide) node.require(sym::logical_or(sym::logical_not(when[side]), condition), why);
      }
    }
    if (!sizes_decide)
      node.require(sym::logical_or(can_run[0], can_run[1]), "one of its branches must be able to run");
  }

  std::optional<size_t> taken_;
};

}  // namespace

void register_branches(Registry& registry) { registry.add<If>("If", {1, 1, Arity::kMany}); }

}  // namespace lamina::ops::control
