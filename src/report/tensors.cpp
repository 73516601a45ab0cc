#include "report/tensors.h"

#include <deque>
#include <unordered_set>

namespace lamina::report {
namespace {

constexpr int64_t kLongestDim = 20'000;

}  // namespace

std::vector<Entry> named_tensors(const compile::Analysis& analysis) {
  std::vector<Entry> entries;
  std::unordered_set<std::string_view> seen;
  std::deque<std::pair<const Graph*, const compile::GraphFacts*>> pending{{&analysis.graph, &analysis.facts}};
  for (; !pending.empty(); pending.pop_front()) {
    const Graph& graph = *pending.front().first;
    const compile::GraphFacts& facts = *pending.front().second;
    const auto add = [&](ValueId id, const Node* producer) {
      if (id == kNoValue) return;
      const std::string& name = graph.values[id].name;
      if (!name.empty() && seen.insert(name).second) entries.push_back({&name, &facts.types[id], producer});
    };
    for (const ValueId input : graph.inputs) add(input, nullptr);
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
      if (graph.values[id].constant) add(id, nullptr);
    }
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      for (const ValueId output : node.outputs) add(output, &node);
      for (size_t inner = 0; inner < node.subgraphs.size(); ++inner) {
        const compile::GraphFacts* known = facts.nodes[index].subgraphs[inner].get();
        if (known != nullptr && known->failure.empty())
          pending.emplace_back(node.subgraphs[inner].get(), known);
      }
    }
  }
  return entries;
}

bool is_resolved(const compile::Analysis& analysis, Expr expr) {
  return analysis.symbols.is_from_input_sizes(expr) && sym::printed_size(expr) <= kLongestDim;
}

bool is_resolved(const compile::Analysis& analysis, const Type& type) {
  if (type.sequence && !is_resolved(analysis, type.sequence->length)) return false;
  if (type.sequence && type.sequence->items) {
    const std::vector<Type>& items = *type.sequence->items;
    return std::all_of(items.begin(), items.end(),
                       [&](const Type& item) { return is_resolved(analysis, item); });
  }
  return type.shape && std::all_of(type.shape->begin(), type.shape->end(),
                                   [&](Expr dim) { return dim != -1 && is_resolved(analysis, dim); });
}

std::string why_rank_is_lost(const compile::Analysis& analysis, size_t index) {
  const Node& node = analysis.graph.nodes[index];
  const compile::NodeFacts& facts = analysis.facts.nodes[index];
  const auto lacks_rank = [&](ValueId id) {
    return id != kNoValue && !analysis.facts.types[id].shape && !analysis.facts.types[id].sequence;
  };
  if (std::none_of(node.outputs.begin(), node.outputs.end(), lacks_rank)) return {};
  if (!facts.op) return "Lamina does not know this operator";
  if (std::any_of(node.inputs.begin(), node.inputs.end(), lacks_rank)) return {};
  if (!facts.blocked) return "the rank of its result depends on data";
  const std::string& name = analysis.graph.values[node.inputs[facts.blocked->input]].name;
  return text("the rank of its result depends on the {} of '{}'",
              facts.blocked->need == ops::Blocked::Need::value ? "values" : "size", name);
}

std::string dim_text(Expr dim) {
  return sym::printed_size(dim) > kLongestDim ? "_long" : sym::to_string(dim);
}

std::string shape_text(const Type& type) {
  std::string result = "unknown rank";
  if (type.shape) {
    std::vector<std::string> dims;
    for (const Expr dim : *type.shape) dims.push_back(dim == -1 ? "?" : dim_text(dim));
    result = text("[{}]", join(dims));
  }
  if (type.sequence) result = text("sequence of {} x {}", dim_text(type.sequence->length), result);
  return type.present ? "optional " + result : result;
}

}  // namespace lamina::report
