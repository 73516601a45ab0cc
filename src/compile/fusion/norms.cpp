// LayerNorm and RMSNorm, spelt out with reductions.

#include "base/tensor.h"
#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "compile/fusion/polynomial.h"

namespace lamina::compile::fusion {
namespace {

/// A norm needs whole lines. Longer ones, such as an image's, are better left as passes that can be tiled.
constexpr int64_t kMaxLine = int64_t{1} << 16;

struct Mean {
  ValueId source;
  std::vector<int64_t> axes;  ///< Sorted.
  Dims line;                  ///< The source's dims from the first of `axes` on, with 1 for the other axes.
};

/// `factor * value` as a mean that keeps its dims, over axes of fixed size.
std::optional<Mean> as_mean(const Rewriter& graph, ValueId value, double factor, int readers = 1) {
  const Node* node = graph.producer(value);
  if (node == nullptr || graph.readers(value) != readers ||
      (node->op != "ReduceMean" && node->op != "ReduceSum") || !node->attributes.get_flag("keepdims", true)) {
    return std::nullopt;
  }
  const ValueId listed = graph.operand(*node, 1);
  if (listed == kNoValue || !graph.type(listed).constant) return std::nullopt;
  Mean mean{node->inputs[0], to_ints(graph.type(listed).constant)};
  if (mean.axes.empty()) return std::nullopt;
  const Shape& shape = shape_of(graph, mean.source);
  for (int64_t& axis : mean.axes) axis += axis < 0 ? std::ssize(shape) : 0;
  std::sort(mean.axes.begin(), mean.axes.end());

  mean.line = Dims(shape.size() - mean.axes[0], 1);
  int64_t length = 1;
  for (const int64_t axis : mean.axes) {
    const Expr dim = shape[axis];
    if (!dim.is_constant() || dim == 0 || dim.value() > kMaxLine / length) return std::nullopt;
    length *= mean.line[axis - mean.axes[0]] = dim.value();
  }
  const double expected = node->op == "ReduceSum" ? 1 / static_cast<double>(length) : 1;
  return is_near(factor, expected) ? std::optional(mean) : std::nullopt;
}

/// The base, if the value is its square root (for a `sign` of 1) or the reciprocal of that (for -1).
ValueId under_root(const Rewriter& graph, ValueId value, int sign) {
  const Node* node = sole_producer(graph, value);
  if (node == nullptr) return kNoValue;
  const std::optional<double> exponent =
      node->op == "Pow" ? scalar_of(graph, graph.operand(*node, 1)) : std::nullopt;
  if (exponent == 0.5 * sign || (sign > 0 && node->op == "Sqrt")) return node->inputs[0];
  if (sign > 0) return kNoValue;
  if (node->op == "Reciprocal" || exponent == -1) return under_root(graph, node->inputs[0], 1);
  const bool inverts = node->op == "Div" && scalar_of(graph, node->inputs[0]) == 1;
  return inverts ? under_root(graph, node->inputs[1], 1) : kNoValue;
}

/// How often the node that makes `square` reads x to square it, or 0 if it does something else.
int reads_to_square(const Rewriter& graph, ValueId square, ValueId x) {
  const Node* node = sole_producer(graph, square);
  if (node == nullptr || node->input(0) != x) return 0;
  if (node->op == "Mul" && node->inputs[1] == x) return 2;
  return node->op == "Pow" && scalar_of(graph, graph.operand(*node, 1)) == 2 ? 1 : 0;
}

/// The value from which `centered` takes its own mean over the axes.
ValueId before_centering(const Rewriter& graph, ValueId centered, const std::vector<int64_t>& axes,
                         int mean_readers = 1) {
  const Node* node = made_by(graph, centered, "Sub");
  if (node == nullptr) return kNoValue;
  const Polynomial subtracted = Polynomial::of(graph, node->inputs[1]);
  if (subtracted.terms.size() != 1 || subtracted.terms[0].factors.size() != 1) return kNoValue;
  const std::optional<Mean> mean =
      as_mean(graph, subtracted.terms[0].factors[0], subtracted.terms[0].coefficient, mean_readers);
  const bool matches = mean && mean->source == node->inputs[0] && mean->axes == axes &&
                       shape_of(graph, mean->source) == shape_of(graph, centered);
  return matches ? mean->source : kNoValue;
}

/// Whether the two are constants of one shape, but for leading dims of 1.
bool are_alike(const Tensor& a, const Tensor& b) {
  if (!a || !b || a.size() != b.size()) return false;
  const auto rank = static_cast<int64_t>(std::min(a.shape().size(), b.shape().size()));
  return std::equal(a.shape().end() - rank, a.shape().end(), b.shape().end() - rank);
}

/// The mean of the squares of `x`, plus a constant.
struct MeanSquare {
  ValueId x;
  int reads;  ///< Of `x`.
  Mean mean;
  double epsilon;
};

std::optional<MeanSquare> as_mean_square(const Rewriter& graph, ValueId value) {
  if (value == kNoValue) return std::nullopt;
  const Polynomial sum = Polynomial::of(graph, value);
  const double epsilon = sum.coefficient({});
  if (sum.terms.size() != (epsilon == 0 ? 1 : 2)) return std::nullopt;
  const Polynomial::Term& term = sum.terms[0].factors.empty() ? sum.terms.back() : sum.terms[0];
  const std::optional<Mean> mean =
      term.factors.size() == 1 ? as_mean(graph, term.factors[0], term.coefficient) : std::nullopt;
  const Node* square = mean ? graph.producer(mean->source) : nullptr;
  const ValueId x = square != nullptr ? square->input(0) : kNoValue;
  const int reads = x != kNoValue ? reads_to_square(graph, mean->source, x) : 0;
  if (reads == 0 || shape_of(graph, mean->source) != shape_of(graph, x)) return std::nullopt;
  return MeanSquare{x, reads, *mean, epsilon};
}

/// The reciprocal of a root mean square, perhaps times a scale.
struct Gain {
  MeanSquare square;
  ValueId scale = kNoValue;
};

/// `node` makes the gain.
std::optional<Gain> as_scaled_gain(const Rewriter& graph, const Node* node) {
  for (size_t side = 0; node != nullptr && node->op == "Mul" && side < 2; ++side) {
    const std::optional<MeanSquare> square = as_mean_square(graph, under_root(graph, node->inputs[side], -1));
    if (square && graph.type(node->inputs[1 - side]).constant) return Gain{*square, node->inputs[1 - side]};
  }
  return std::nullopt;
}

/// A LayerNorm of `source`, or without one an RMSNorm of what was squared.
ValueId add_norm(Rewriter& graph, const Gain& gain, ValueId source, ValueId shift = kNoValue) {
  const Mean& mean = gain.square.mean;
  const std::vector<double> numbers(checked_product(mean.line), 1);
  const Tensor ones = tensor_of_doubles(DType::float32, mean.line, numbers);
  const auto fits = [&](ValueId value) {
    return value != kNoValue && are_alike(ones, graph.type(value).constant);
  };
  const bool scales = fits(gain.scale);
  const bool shifts = scales && fits(shift);
  ValueIds inputs{source == kNoValue ? gain.square.x : source, scales ? gain.scale : graph.constant(ones)};
  if (shifts) inputs.push_back(shift);
  ValueId result = graph.add(source == kNoValue ? "lamina.RMSNorm" : "lamina.LayerNorm", inputs,
                             {{"axes", mean.axes}, {"epsilon", static_cast<float>(gain.square.epsilon)}});
  if (gain.scale != kNoValue && !scales) result = graph.add("Mul", {result, gain.scale});
  return shift != kNoValue && !shifts ? graph.add("Add", {result, shift}) : result;
}

/// The current node multiplies x by the gain.
bool fuse_gain(Rewriter& graph, ValueId x, const std::optional<Gain>& gain) {
  if (!gain || gain->square.x != x || shape_of(graph, x) != shape_of(graph, graph.node().outputs[0]))
    return false;
  const bool is_inner = graph.readers(x) == gain->square.reads + 1;
  return replace_with(
      graph,
      add_norm(graph, *gain, is_inner ? before_centering(graph, x, gain->square.mean.axes) : kNoValue));
}

/// The current node divides x by the square root of `base`.
bool fuse_division(Rewriter& graph, ValueId x, ValueId base) {
  const std::optional<MeanSquare> square = as_mean_square(graph, base);
  return square && fuse_gain(graph, x, Gain{*square});
}

/// The other input of a node that has two, or kNoValue if it does not read the value.
ValueId partner(const Node& node, ValueId value) {
  return node.inputs[0] == value ? node.inputs[1] : node.inputs[1] == value ? node.inputs[0] : kNoValue;
}

/// The current node is `x * gain + (shift - mean * gain)`, as tf.nn.batch_normalization spells it.
bool fuse_distributed(Rewriter& graph, ValueId left, ValueId right) {
  const Node* scaled = sole_producer(graph, left, "Mul");
  const Node* offset = sole_producer(graph, right, "Sub");
  const Node* scaled_mean = offset != nullptr ? sole_producer(graph, offset->inputs[1], "Mul") : nullptr;
  if (scaled == nullptr || scaled_mean == nullptr) return false;
  for (const ValueId factor : scaled->inputs) {
    const std::optional<Gain> gain =
        graph.readers(factor) == 2 ? as_scaled_gain(graph, graph.producer(factor)) : std::nullopt;
    if (!gain || graph.readers(gain->square.x) != gain->square.reads) continue;
    const ValueId x = partner(*scaled, factor);
    if (before_centering(graph, gain->square.x, gain->square.mean.axes, 2) == x &&
        graph.producer(gain->square.x)->inputs[1] == partner(*scaled_mean, factor) &&
        shape_of(graph, x) == shape_of(graph, graph.node().outputs[0])) {
      return replace_with(graph, add_norm(graph, *gain, x, offset->inputs[0]));
    }
  }
  return false;
}

/// The current node is Keras's variance: `max(mean(d^2) - mean(d)^2, 0)`, where d is centered already. Only
/// rounding keeps the second mean from being 0.
bool drop_second_centering(Rewriter& graph) {
  if (graph.node().inputs.size() != 2 || scalar_of(graph, graph.input(1)) != 0) return false;
  const Node* difference = sole_producer(graph, graph.input(0), "Sub");
  if (difference == nullptr) return false;
  const std::optional<MeanSquare> square = as_mean_square(graph, difference->inputs[0]);
  const Node* correction = graph.producer(difference->inputs[1]);
  if (!square || square->epsilon != 0 || correction == nullptr) return false;
  const int reads = reads_to_square(graph, difference->inputs[1], correction->input(0));
  const std::optional<Mean> mean = reads > 0 ? as_mean(graph, correction->inputs[0], 1, reads) : std::nullopt;
  return mean && mean->source == square->x && mean->axes == square->mean.axes &&
         before_centering(graph, square->x, mean->axes) != kNoValue &&
         shape_of(graph, difference->inputs[0]) == shape_of(graph, graph.node().outputs[0]) &&
         replace_with(graph, difference->inputs[0]);
}

/// The current node scales or shifts `value` by `parameter`.
bool fuse_parameter(Rewriter& graph, ValueId value, ValueId parameter) {
  const Node* made = sole_producer(graph, value);
  if (made == nullptr || made->input(2) != kNoValue ||
      (made->op != "lamina.LayerNorm" && made->op != "lamina.RMSNorm" && made->op != "LayerNormalization") ||
      !are_alike(graph.type(made->inputs[1]).constant, graph.type(parameter).constant) ||
      shape_of(graph, value) != shape_of(graph, graph.node().outputs[0])) {
    return false;
  }
  Node norm = *made;
  graph.set_label(norm.label);
  norm.inputs.resize(2);
  if (graph.node().op == "Mul") {
    norm.inputs[1] = graph.add("Mul", {norm.inputs[1], parameter});
  } else {
    norm.inputs.push_back(parameter);
  }
  return replace_with(graph, graph.add(norm.op, norm.inputs, norm.attributes));
}

}  // namespace

bool fuse_norm(Rewriter& graph) {
  const std::string_view op = graph.node().op;
  if (!is_float32(graph, graph.node().outputs[0])) return false;
  if (op == "Max") return drop_second_centering(graph);
  if (op == "Div") return fuse_division(graph, graph.input(0), under_root(graph, graph.input(1), 1));
  for (size_t side = 0; side < 2 && (op == "Mul" || op == "Add"); ++side) {
    const ValueId value = graph.input(side);
    const ValueId other = graph.input(1 - side);
    if (op == "Mul" && fuse_division(graph, value, under_root(graph, other, -1))) return true;
    if (op == "Mul" && fuse_gain(graph, value, as_scaled_gain(graph, sole_producer(graph, other))))
      return true;
    if (op == "Add" && fuse_distributed(graph, value, other)) return true;
    if (fuse_parameter(graph, value, other)) return true;
  }
  return false;
}

}  // namespace lamina::compile::fusion
