#include <map>

#include "base/tensor.h"
#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "compile/weights.h"

namespace lamina::compile::fusion {
namespace {

/// Larger products fill the threads by themselves, and merging them only costs a copy of their weights.
constexpr int64_t kMostMergedBytes = int64_t{2} << 20;

struct Sibling {
  ValueId output;
  ValueId weights;
  ValueId bias;
  int64_t columns;
};

/// Products with one left factor.
struct Family {
  std::vector<Sibling> members;
  int64_t bytes = 0;
  ValueId merged = kNoValue;
};

/// A product by a constant matrix, with at most a constant bias.
std::optional<Sibling> as_sibling(Rewriter& graph, const Node& node) {
  if (node.op != "MatMul" && node.op != "lamina.FusedMatMul") return std::nullopt;
  const Tensor& weights = graph.type(node.input(1)).constant;
  const bool is_plain = node.input(3) == kNoValue && !node.attributes.has("activation") &&
                        node.attributes.get_float("alpha", 1) == 1 &&
                        (node.input(2) == kNoValue || graph.type(node.input(2)).constant);
  if (!is_plain || weights.dtype() != DType::float32 || weights.shape().size() != 2 ||
      graph.draft().scaled_weights.contains(node.input(1))) {
    return std::nullopt;
  }
  return Sibling{node.outputs[0], node.input(1), node.input(2), weights.shape()[1]};
}

ValueId add_merged(Rewriter& graph, ValueId input, const Family& family) {
  ValueIds weights;
  ValueIds biases;
  for (const Sibling& member : family.members) {
    weights.push_back(member.weights);
    const std::vector<double> zeros(member.bias == kNoValue ? member.columns : 0);
    biases.push_back(member.bias != kNoValue
                         ? member.bias
                         : graph.constant(tensor_of_doubles(DType::float32, Dims{member.columns}, zeros)));
  }
  const Attributes last_axis{{"axis", int64_t{-1}}};
  const ValueId joined = graph.add("Concat", weights, last_axis);
  for (const ValueId each : weights) release_source(graph.type(each).constant);
  return graph.add("lamina.FusedMatMul", {input, joined, graph.add("Concat", biases, last_axis)});
}

}  // namespace

void merge_sibling_products(Rewriter& rewriter) {
  std::map<ValueId, Family> by_input;
  for (const Node& node : rewriter.draft().graph.nodes) {
    const std::optional<Sibling> sibling = as_sibling(rewriter, node);
    if (!sibling) continue;
    Family& family = by_input[node.inputs[0]];
    family.members.push_back(*sibling);
    family.bytes += byte_size(rewriter.type(sibling->weights).constant);
  }
  std::map<ValueId, Family*> by_output;
  for (auto& [input, family] : by_input) {
    if (family.members.size() < 2 || family.bytes > kMostMergedBytes) continue;
    for (const Sibling& member : family.members) by_output[member.output] = &family;
  }
  // Siblings are stored together, so one that is needed whole would keep the others whole too.
  if (by_output.empty() || rewriter.is_frugal()) return;

  rewriter.rewrite([&](Rewriter& graph) {
    const auto found = by_output.find(graph.node().outputs[0]);
    if (found == by_output.end()) return false;
    Family& family = *found->second;
    if (family.merged == kNoValue) family.merged = add_merged(graph, graph.input(0), family);
    auto member = family.members.begin();
    int64_t start = 0;
    for (; member->output != found->first; ++member) start += member->columns;
    const auto list = [&](int64_t number) { return graph.constant(int_list(Dims{number})); };
    return replace_with(
        graph, graph.add("Slice", {family.merged, list(start), list(start + member->columns), list(-1)}));
  });
}

}  // namespace lamina::compile::fusion
