// The spellings of a rotary embedding. With a and b the first and second elements of the pairs of x:
//   x * cos + join(-b, a) * sin
//   join(a * cos - b * sin, b * cos + a * sin)
// and either of those on the start of a longer axis, concatenated with its rest.

#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"

namespace lamina::compile::fusion {
namespace {

/// The elements `first`, `first + step`, ... of the last axis of `whole`, and all of its other axes.
struct Part {
  ValueId whole = kNoValue;
  int64_t first = 0;
  int64_t step = 0;
  int64_t count = 0;

  bool operator==(const Part&) const = default;
};

bool agree_before_last(const Shape& a, const Shape& b) {
  return !a.empty() && a.size() == b.size() && std::equal(a.begin(), a.end() - 1, b.begin());
}

Part as_part(const Rewriter& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (node == nullptr || (node->op != "Slice" && node->op != "lamina.Narrow")) return {};
  const Shape& whole = shape_of(graph, node->inputs[0]);
  const Shape& shape = shape_of(graph, value);
  const std::optional<Dims> params = static_dims(graph.facts(*node).params);
  if (!params || params->size() != 2 || !agree_before_last(shape, whole) || shape == whole ||
      !shape.back().is_constant() || !whole.back().is_constant()) {
    return {};
  }
  return {node->inputs[0], (*params)[0], (*params)[1], shape.back().value()};
}

/// The two inputs of a Concat along the last axis.
struct Joined {
  ValueId a;
  ValueId b;
  bool interleaved = false;
};

std::optional<Joined> as_concatenated(const Rewriter& graph, const Node* node) {
  if (node == nullptr || node->op != "Concat" || node->inputs.size() != 2) return std::nullopt;
  const int64_t axis = node->attributes.get_int("axis");
  if (axis != -1 && axis != std::ssize(shape_of(graph, node->outputs[0])) - 1) return std::nullopt;
  return Joined{node->inputs[0], node->inputs[1]};
}

/// That, or two values that are stacked along a new last axis, which is then merged with the one before.
std::optional<Joined> as_joined(const Rewriter& graph, const Node* node) {
  if (node == nullptr || !is_reshape(*node)) return as_concatenated(graph, node);
  std::optional<Joined> stacked = as_concatenated(graph, sole_producer(graph, node->inputs[0]));
  if (!stacked) return std::nullopt;
  for (ValueId* value : {&stacked->a, &stacked->b}) {
    const Node* unsqueeze = graph.producer(*value);
    if (unsqueeze == nullptr || !is_reshape(*unsqueeze)) return std::nullopt;
    Shape shape = shape_of(graph, unsqueeze->inputs[0]);
    shape.push_back(1);
    if (shape != shape_of(graph, *value)) return std::nullopt;
    *value = unsqueeze->inputs[0];
  }
  stacked->interleaved = true;
  return stacked;
}

/// The tensor whose pairs are the two values, or kNoValue.
ValueId paired_tensor(const Rewriter& graph, const Joined& pairs) {
  const Part a = as_part(graph, pairs.a);
  const int64_t step = pairs.interleaved ? 2 : 1;
  const bool pairs_up =
      a.count > 0 && a.first == 0 && a.step == step && shape_of(graph, a.whole).back() == 2 * a.count &&
      as_part(graph, pairs.b) == Part{a.whole, pairs.interleaved ? 1 : a.count, step, a.count};
  return pairs_up ? a.whole : kNoValue;
}

/// The t of a product x * t that nothing else reads, or kNoValue.
ValueId other_factor(const Rewriter& graph, ValueId product, ValueId x) {
  const Node* node = sole_producer(graph, product, "Mul");
  if (node == nullptr) return kNoValue;
  return node->inputs[0] == x ? node->inputs[1] : node->inputs[1] == x ? node->inputs[0] : kNoValue;
}

bool replace_with_rotary(Rewriter& graph, ValueId x, ValueId cos, ValueId sin, bool interleaved,
                         bool per_pair) {
  if (!is_float32(graph, x) || shape_of(graph, x) != shape_of(graph, graph.node().outputs[0])) return false;
  const int64_t size = shape_of(graph, x).back().value();
  for (const ValueId table : {cos, sin}) {
    if (table == kNoValue) return false;
    const Shape& shape = shape_of(graph, table);
    if (shape.empty() || shape.size() > shape_of(graph, x).size() ||
        shape.back() != (per_pair ? size / 2 : size))
      return false;
  }
  return replace_with(graph, graph.add("lamina.Rotary", {x, cos, sin},
                                       {{"rotated", size}, {"interleaved", int64_t{interleaved}}}));
}

bool fuse_sum_of_turns(Rewriter& graph) {
  for (const size_t side : {0, 1}) {
    const Node* product = sole_producer(graph, graph.input(side), "Mul");
    for (size_t factor = 0; product != nullptr && factor < 2; ++factor) {
      const std::optional<Joined> turned = as_joined(graph, sole_producer(graph, product->inputs[factor]));
      const Node* negation = turned ? made_by(graph, turned->a, "Neg") : nullptr;
      if (negation == nullptr) continue;
      const ValueId x = paired_tensor(graph, {turned->b, negation->inputs[0], turned->interleaved});
      if (x == kNoValue || shape_of(graph, x) != shape_of(graph, product->inputs[factor])) continue;
      return replace_with_rotary(graph, x, other_factor(graph, graph.input(1 - side), x),
                                 product->inputs[1 - factor], turned->interleaved, false);
    }
  }
  return false;
}

bool fuse_joined_halves(Rewriter& graph) {
  const std::optional<Joined> result = as_joined(graph, &graph.node());
  if (!result) return false;
  const Node* difference = sole_producer(graph, result->a, "Sub");
  const Node* sum = sole_producer(graph, result->b, "Add");
  if (difference == nullptr || sum == nullptr) return false;
  const Node* with_cos = sole_producer(graph, difference->inputs[0], "Mul");
  const Node* with_sin = sole_producer(graph, difference->inputs[1], "Mul");
  if (with_cos == nullptr || with_sin == nullptr) return false;
  for (int order = 0; order < 8; ++order) {  // Of the operands of those two products, and of the sum.
    const Joined pairs{with_cos->inputs[order & 1], with_sin->inputs[(order >> 1) & 1], result->interleaved};
    const ValueId x = paired_tensor(graph, pairs);
    const ValueId cos = other_factor(graph, difference->inputs[0], pairs.a);
    const ValueId sin = other_factor(graph, difference->inputs[1], pairs.b);
    if (x != kNoValue && other_factor(graph, sum->inputs[order >> 2], pairs.b) == cos &&
        other_factor(graph, sum->inputs[1 - (order >> 2)], pairs.a) == sin &&
        shape_of(graph, result->a) == shape_of(graph, pairs.a)) {
      return replace_with_rotary(graph, x, cos, sin, pairs.interleaved, true);
    }
  }
  return false;
}

bool fuse_unrotated_rest(Rewriter& graph) {
  const std::optional<Joined> result = as_concatenated(graph, &graph.node());
  const Node* rotary = result ? sole_producer(graph, result->a, "lamina.Rotary") : nullptr;
  if (rotary == nullptr) return false;
  const Part start = as_part(graph, rotary->inputs[0]);
  if (start.whole == kNoValue || start.first != 0 || start.step != 1) return false;
  const Shape& shape = shape_of(graph, start.whole);
  if (as_part(graph, result->b) != Part{start.whole, start.count, 1, shape.back().value() - start.count} ||
      shape != shape_of(graph, graph.node().outputs[0])) {
    return false;
  }
  return replace_with(graph, graph.add("lamina.Rotary", {start.whole, rotary->inputs[1], rotary->inputs[2]},
                                       rotary->attributes));
}

}  // namespace

bool fuse_rotary(Rewriter& graph) {
  if (graph.node().op == "Add") return fuse_sum_of_turns(graph);
  return fuse_joined_halves(graph) || fuse_unrotated_rest(graph);
}

}  // namespace lamina::compile::fusion
