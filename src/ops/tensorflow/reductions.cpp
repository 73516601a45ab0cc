// Reductions, running sums, rankings and losses.

#include <algorithm>

#include "ops/dtype_attribute.h"
#include "ops/math/checks.h"
#include "ops/tensorflow/terms.h"

namespace lamina::ops::tensorflow {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Older versions of TensorFlow let an axis be listed twice.
void reduce_listed(Expander& x, std::string_view op) {
  const Term a = term(x, 0);
  const bool keep_dims = x.attributes().get_flag("keep_dims");
  if (keep_dims && !x.type(x.input(1)).constant) {
    // This way the rank is known before the axes are.
    return a.apply(op, term(x, 1), {{"noop_with_empty_axes", int64_t{1}}}).set_output();
  }
  std::vector<int64_t> axes = x.constant_ints(x.input(1));
  for (int64_t& axis : axes) axis = Inference::axis(axis, a.rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  (axes.empty() && op != "ReduceL2" ? a : a.reduce(op, axes, keep_dims)).set_output();
}

void reduce_booleans(Expander& x, std::string_view op) {
  check_domain(term(x, 0).dtype(), Domain::booleans);
  reduce_listed(x, op);
}

DType index_dtype(const Expander& x, std::string_view attribute, DType fallback) {
  return check_domain(dtype_attribute(x.attributes(), attribute, fallback), Domain::integers);
}

/// A NaN never wins, so it is replaced by `worst`.
void find_extreme(Expander& x, std::string_view op, double worst) {
  Term a = term(x, 0);
  const std::vector<int64_t> axes = x.constant_ints(x.input(1));
  if (axes.size() != 1) fail<ModelError>("'dimension' must be one axis, but has {}", axes.size());
  x.require(sym::less(0, a.shape()[Inference::axis(axes[0], a.rank())]),
            "an empty axis has no extreme element");
  if (a.dtype() == DType::boolean) a = a.cast(DType::uint8);
  if (is_float(a.dtype())) a = a.number(worst).unless(a.equals(a), a);
  a.apply(op, {{"axis", axes[0]}, {"keepdims", int64_t{0}}})
      .cast(index_dtype(x, "output_type", DType::int64))
      .set_output();
}

void accumulate(Expander& x, std::string_view op) {
  const auto flag = [&](const char* name) {
    return Attributes::Entry(name, int64_t{x.attributes().get_flag(name)});
  };
  term(x, 0).apply(op, ranked_term(x, 1, 0, "axis"), {flag("exclusive"), flag("reverse")}).set_output();
}

void l2_loss(Expander& x) {
  const Term a = term(x, 0);
  (a.reduce("ReduceSumSquare", axes_from(0, a.rank())) * 0.5).set_output();
}

void top_k(Expander& x) {
  const Expr k = x.input_count() > 1 ? integer_input(x, 1, "k") : x.attributes().get_int("k");
  ValueIds results(2, kNoValue);
  if (x.attributes().get_flag("sorted", true)) {
    results = x.add_node("TopK", {x.input(0), x.list({k})}, {}, 2);
  } else {
    results[1] = x("lamina.HeapOrder", {x.input(0), x.list({k})});
    results[0] = x("GatherElements", {x.input(0), results[1]}, {{"axis", int64_t{-1}}});
  }
  x.set_output(0, results[0]);
  x.set_output(1, x.cast(results[1], index_dtype(x, "index_type", DType::int32)));
}

void nth_element(Expander& x) {
  const Expr n = integer_input(x, 1, "n");
  x.require(sym::less_equal(0, n), "'n' must not be negative");
  const bool largest = x.attributes().get_flag("reverse");
  const Term first(x,
                   x.add_node("TopK", {x.input(0), x.list({n + 1})}, {{"largest", int64_t{largest}}}, 2)[0]);
  first.reduce(largest ? "ReduceMin" : "ReduceMax", {-1}).set_output();
}

/// For each row of the matrix `scores`, whether each class is its label.
Term is_label(Expander& x, const Term& scores, const Term& labels) {
  require_same_dims(x, labels.shape(), Shape(1, scores.shape()[0]), "each row needs one label");
  return labels.padded_to(2).equals(iota_term(x, scores.shape()[1]));
}

/// Ties count as inside. A target out of range, or a row that is not all finite, gives false.
void in_top_k(Expander& x) {
  const Term scores = ranked_term(x, 0, 2, "predictions");
  const Expr k = x.input_count() > 2 ? integer_input(x, 2, "k") : x.attributes().get_int("k");
  const Term is_target = is_label(x, scores, index_term(x, 1, "targets"));
  const Term own = scores.number(-kInfinity).unless(is_target, scores).reduce("ReduceMax", {1}, true);
  const Term better = (scores > own).cast(DType::int64).reduce("ReduceSum", {1});
  const Term can_tell = is_target.reduce("ReduceMax", {1}) & scores.is_finite().reduce("ReduceMin", {1});
  (can_tell & (better < integer_term(x, k))).set_output();
}

/// The second output is the gradient.
void cross_entropy(Expander& x) {
  const Term labels = term(x, 1);
  const Term logits = term(x, 0).expand(labels.shape());
  const Term scores(x, x.with_rank(logits.id(), 2, "features"));
  (-(labels * scores.apply("LogSoftmax"))).reduce("ReduceSum", {1}).set_output();
  if (x.has_output(1)) (scores.apply("Softmax") - labels).set_output(1);
}

void sparse_cross_entropy(Expander& x) {
  const Term logits = ranked_term(x, 0, 2, "features");
  const Expr classes = logits.shape()[1];
  x.require(sym::less(0, classes), "there must be a class");
  const Term labels = index_term(x, 1, "labels");
  const Term valid = (labels >= 0) & (labels < integer_term(x, classes));
  const Term is_true = is_label(x, logits, labels.checked(valid, "each label must be the index of a class"));
  (-logits.number(0).unless(is_true, logits.apply("LogSoftmax")).reduce("ReduceSum", {1})).set_output();
  if (x.has_output(1)) (logits.apply("Softmax") - is_true.cast(logits.dtype())).set_output(1);
}

constexpr NamedRecipe kRecipes[] = {
    {"All", {2, 2}, [](Expander& x) { reduce_booleans(x, "ReduceMin"); }},
    {"Any", {2, 2}, [](Expander& x) { reduce_booleans(x, "ReduceMax"); }},
    {"ArgMax", {2, 2}, [](Expander& x) { find_extreme(x, "ArgMax", -kInfinity); }},
    {"ArgMin", {2, 2}, [](Expander& x) { find_extreme(x, "ArgMin", kInfinity); }},
    {"Cumprod", {2, 2}, [](Expander& x) { accumulate(x, "CumProd"); }},
    {"Cumsum", {2, 2}, [](Expander& x) { accumulate(x, "CumSum"); }},
    {"EuclideanNorm", {2, 2}, [](Expander& x) { reduce_listed(x, "ReduceL2"); }},
    {"InTopK", {2, 2}, in_top_k},
    {"InTopKV2", {3, 3}, in_top_k},
    {"L2Loss", {1, 1}, l2_loss},
    {"Max", {2, 2}, [](Expander& x) { reduce_listed(x, "ReduceMax"); }},
    {"Mean", {2, 2}, [](Expander& x) { reduce_listed(x, "ReduceMean"); }},
    {"Min", {2, 2}, [](Expander& x) { reduce_listed(x, "ReduceMin"); }},
    {"NthElement", {2, 2}, nth_element},
    {"Prod", {2, 2}, [](Expander& x) { reduce_listed(x, "ReduceProd"); }},
    {"SoftmaxCrossEntropyWithLogits", {2, 2, 2}, cross_entropy},
    {"SparseSoftmaxCrossEntropyWithLogits", {2, 2, 2}, sparse_cross_entropy},
    {"Sum", {2, 2}, [](Expander& x) { reduce_listed(x, "ReduceSum"); }},
    {"TopK", {1, 1, 2}, top_k},
    {"TopKV2", {2, 2, 2}, top_k},
};

}  // namespace

void register_reducers(Registry& registry) { add_named_recipes(registry, kRecipes); }

}  // namespace lamina::ops::tensorflow
