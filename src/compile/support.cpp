#include "compile/support.h"

#include <map>

#include "base/printable.h"
#include "ops/registry.h"

namespace lamina::compile {
namespace {

struct Uses {
  int64_t count = 0;
  std::string first;
};

void collect(const Graph& graph, const GraphFacts* facts, std::map<std::string, Uses>& found) {
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const NodeFacts* known = facts != nullptr && index < facts->nodes.size() ? &facts->nodes[index] : nullptr;
    std::string what;
    if (ops::registry().find(node.op) == nullptr) {
      what = node.op;
    } else if (known != nullptr && !known->unsupported.empty()) {
      what = text("{} with {}", node.op, known->unsupported);
    }
    if (!what.empty() && found[what].count++ == 0) found[what].first = node.label;
    for (size_t inner = 0; inner < node.subgraphs.size(); ++inner) {
      const bool inferred = known != nullptr && inner < known->subgraphs.size();
      const GraphFacts* inside = inferred ? known->subgraphs[inner].get() : nullptr;
      const bool is_taken =
          known == nullptr || !known->op || known->op->taken_subgraph().value_or(inner) == inner;
      if (is_taken && (inside == nullptr || inside->failure.empty()))
        collect(*node.subgraphs[inner], inside, found);
    }
  }
}

}  // namespace

void refuse_unsupported(const Graph& graph, const GraphFacts* facts) {
  std::map<std::string, Uses> found;
  collect(graph, facts, found);
  if (found.empty()) return;
  std::vector<std::string> lines{
      text("the model uses {} that Lamina cannot run:",
           found.size() == 1 ? "an operator" : text("{} operators", found.size()))};
  for (const auto& [what, uses] : found) {
    lines.push_back(uses.count == 1 ? text("{} ({})", what, uses.first)
                                    : text("{} ({} and {} more)", what, uses.first, uses.count - 1));
  }
  throw WithLines<UnsupportedError>(message_lines(lines));
}

}  // namespace lamina::compile
