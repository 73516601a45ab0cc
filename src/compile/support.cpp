#include "compile/support.h"

#include <map>
#include <set>

#include "base/printable.h"
#include "ops/registry.h"

namespace lamina::compile {
namespace {

struct Uses {
  int64_t count = 0;
  std::string first;
  std::optional<MissingType> missing;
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
    if (!what.empty() && found[what].count++ == 0) found[what] = {1, node.label, missing_type(node)};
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

std::string headline(const std::map<std::string, Uses>& found) {
  std::set<std::string_view> types;
  int64_t operators = 0;
  for (const auto& [what, uses] : found) {
    if (uses.missing) {
      types.insert(uses.missing->type);
    } else {
      ++operators;
    }
  }
  std::vector<std::string> parts;
  if (operators > 0) {
    parts.push_back(
        text("{} that Lamina cannot run", operators == 1 ? "an operator" : text("{} operators", operators)));
  }
  if (!types.empty())
    parts.push_back(types.size() == 1 ? "a type that is not supported"
                                      : text("{} types that are not supported", types.size()));
  return text("the model uses {}:", join(parts, ", and "));
}

}  // namespace

std::optional<MissingType> missing_type(const Node& node) {
  constexpr std::string_view kJoint = " with ";
  const std::string_view op = node.op;
  const size_t joint = op.find(kJoint);
  if (joint == std::string_view::npos || !node.inputs.empty()) return std::nullopt;
  return MissingType{op.substr(0, joint), op.substr(joint + kJoint.size())};
}

void refuse_unsupported(const Graph& graph, const GraphFacts* facts) {
  std::map<std::string, Uses> found;
  collect(graph, facts, found);
  if (found.empty()) return;
  std::vector<std::string> lines{headline(found)};
  for (const auto& [what, uses] : found) {
    lines.push_back(uses.count == 1 ? text("{} ({})", what, uses.first)
                                    : text("{} ({} and {} more)", what, uses.first, uses.count - 1));
  }
  throw WithLines<UnsupportedError>(message_lines(lines));
}

}  // namespace lamina::compile
