// Replaces a matched attention by lamina.Attention, which reads Q, K and V from before the nodes that only
// scale, regroup or repeat them.

#include <cmath>
#include <numeric>

#include "compile/fusion/attention_match.h"
#include "compile/fusion/patterns.h"

namespace lamina::compile::fusion {
namespace {

using Operand = AttentionMatch::Operand;

/// The kernel keeps whole queries and values in the cache. Wider ones are left to the matrix product.
constexpr int64_t kMaxHeadSize = 1024;

Shape joined(Shape leading, std::span<const Expr> rest) {
  leading.insert(leading.end(), rest.begin(), rest.end());
  return leading;
}

/// The last two dims, of which missing ones are 1.
Shape matrix_axes(const Shape& shape) {
  const Shape padded = joined({1, 1}, shape);
  return {padded.end() - 2, padded.end()};
}

/// The permutation that swaps an axis, counted from the end, with the next.
std::vector<int64_t> swap_of(size_t rank, size_t from_end) {
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[rank - from_end], axes[rank - from_end + 1]);
  return axes;
}

/// Where the matrices of an operand come from, in the same order.
struct Source {
  ValueId value;
  bool is_transposed;
};

/// Takes the factors that it passes into `scale`, if that is given.
Source find_source(const Rewriter& graph, Source source, float* scale) {
  while (const Node* node = graph.producer(source.value)) {
    const std::optional<Scaled> scaled = scale == nullptr ? std::nullopt : as_scaled(graph, *node);
    if (scaled && graph.readers(source.value) == 1 &&
        std::isnormal(*scale * static_cast<float>(scaled->factor))) {
      *scale *= static_cast<float>(scaled->factor);
      source.value = scaled->value;
    } else if (regroups(graph, *node)) {
      source.value = node->inputs[0];
    } else if (node->op == "Transpose" && source.is_transposed &&
               permutation_of(graph, *node) == swap_of(shape_of(graph, source.value).size(), 2)) {
      source = {node->inputs[0], false};
    } else {
      break;
    }
  }
  return source;
}

class AttentionBuilder {
 public:
  AttentionBuilder(Rewriter& graph, const AttentionMatch& match) : graph_(graph), match_(match) {}

  ValueId build() {
    float scale = match_.scale;
    const Source q = find_source(graph_, {match_.q.value, false}, &scale);
    const Source k = find_source(graph_, {match_.transposed_k.value, true}, &scale);
    const Source v = find_source(graph_, {match_.v.value, false}, nullptr);
    choose_frame(q.value);

    ValueIds inputs{queries(q), keys(k), shared(match_.v, v), kNoValue};
    std::vector<float> values;
    std::vector<int64_t> hides;
    for (const AttentionMatch::Mask& mask : match_.masks) {
      inputs.push_back(broadcasting(mask.operand));
      values.push_back(mask.value);
      hides.push_back(int64_t{mask.hides});
    }
    const ValueId result = graph_.add("lamina.Attention", std::move(inputs),
                                      {{"scale", scale},
                                       {"mask_values", std::move(values)},
                                       {"mask_hides", std::move(hides)},
                                       {"zero_nan_rows", int64_t{match_.zeroes_nan_rows}}});
    return reshaped(graph_, swapped(result, 3), shape(graph_.node().outputs[0]));
  }

 private:
  const Shape& shape(ValueId value) const { return shape_of(graph_, value); }

  ValueId swapped(ValueId value, size_t from_end) {
    return graph_.add("Transpose", {value}, {{"perm", swap_of(shape(value).size(), from_end)}});
  }

  ValueId expanded(ValueId value, const Shape& target) {
    if (shape(value) == target) return value;
    return reshaped(graph_, graph_.add("Expand", {value, graph_.ints(target)}), target);
  }

  /// The finest grouping that occurs: splitting an axis is always a view, while merging two may be a copy.
  void choose_frame(ValueId q_source) {
    const auto consider = [&](const Shape& frame) {
      if (frame.size() > frame_.size()) frame_ = frame;
    };
    consider(match_.v.frame);
    consider(match_.q.frame);
    for (const AttentionMatch::Mask& mask : match_.masks) consider(mask.operand.frame);
    if (match_.row_factor) consider(match_.row_factor->operand.frame);
    if (frame_.size() < 2 && leading_axes(shape(match_.q.value)) == match_.q.frame)
      consider(leading_axes(shape(q_source)));
    while (frame_.size() < 2) frame_.push_back(1);
  }

  /// Whether the value's leading axes mean the same in its own frame as in the chosen one.
  bool fits_frame(ValueId value, const Shape& frame) const {
    const Shape own = leading_axes(shape(value));
    const auto count = own.end() - std::find_if(own.begin(), own.end(), [](Expr dim) { return dim != 1; });
    return std::equal(frame.end() - count, frame.end(), frame_.end() - count);
  }

  /// `value` holds the operand's matrices. Returns them with leading axes that broadcast to the chosen frame.
  ValueId in_frame(const Operand& operand, ValueId value) {
    const Shape matrix = matrix_axes(shape(value));
    Shape own = leading_axes(shape(operand.value));
    if (own == operand.frame) return reshaped(graph_, value, joined(frame_, matrix));
    if (own.empty()) own.push_back(1);
    value = reshaped(graph_, value, joined(own, matrix));
    if (fits_frame(operand.value, operand.frame)) return value;
    return reshaped(graph_, expanded(value, joined(operand.frame, matrix)), joined(frame_, matrix));
  }

  ValueId broadcasting(const Operand& operand) {
    const ValueId value = unexpanded(graph_, operand.value);
    return fits_frame(value, operand.frame) ? value : in_frame({value, operand.frame}, value);
  }

  ValueId queries(Source source) {
    const Shape matrix{matrix_axes(match_.scores)[0], shape(source.value).back()};
    const Shape target = joined(frame_, matrix);
    const ValueId q = expanded(in_frame(match_.q, source.value), target);
    if (!match_.row_factor) return q;
    return reshaped(graph_, graph_.add(match_.row_factor->op, {q, broadcasting(match_.row_factor->operand)}),
                    target);
  }

  ValueId keys(Source source) {
    const ValueId k = shared(match_.transposed_k, source);
    // A mask can broadcast the scores of a single key.
    const Shape matrix{match_.scores.back(), shape(k).back()};
    return expanded(k, joined(leading_axes(shape(k)), matrix));
  }

  /// K or V, with each head once.
  ValueId shared(const Operand& operand, Source source) {
    ValueId value = leading_axes(shape(operand.value)) == operand.frame ? unrepeated(source.value) : kNoValue;
    if (value == kNoValue) value = in_frame(operand, source.value);
    return source.is_transposed ? swapped(value, 2) : value;
  }

  /// The heads before an Expand that repeats each, or kNoValue.
  ValueId unrepeated(ValueId value) {
    const ValueId once = unexpanded(graph_, value);
    Shape repeated = shape(value);
    if (once == value || repeated.size() < frame_.size() + 2 || repeated.size() > frame_.size() + 3 ||
        !std::equal(frame_.begin(), frame_.end() - 1, repeated.begin())) {
      return kNoValue;
    }
    repeated[repeated.size() - 3] = 1;
    if (shape(once) != repeated) return kNoValue;
    if (repeated.size() == frame_.size() + 2) return once;
    repeated.erase(repeated.end() - 3);
    return reshaped(graph_, find_source(graph_, {once, false}, nullptr).value, repeated);
  }

  Rewriter& graph_;
  const AttentionMatch& match_;
  Shape frame_;  ///< [batch..., heads]
};

bool is_worth_fusing(const Rewriter& graph, const AttentionMatch& match) {
  const auto is_narrow = [&](const Operand& operand) {
    return range_of(shape_of(graph, operand.value).back()).max <= kMaxHeadSize;
  };
  // A product packs a constant factor once, at load.
  const auto is_weight = [&](const Operand& operand) {
    return static_cast<bool>(graph.type(operand.value).constant);
  };
  // The kernel needs all the keys and values of a head at once. Separate operators can do with less.
  return is_narrow(match.q) && is_narrow(match.v) && !is_weight(match.transposed_k) && !is_weight(match.v) &&
         !graph.is_frugal();
}

}  // namespace

bool fuse_attention(Rewriter& graph) {
  const std::optional<AttentionMatch> match = match_attention(graph);
  return match && is_worth_fusing(graph, *match) &&
         replace_with(graph, AttentionBuilder(graph, *match).build());
}

}  // namespace lamina::compile::fusion
