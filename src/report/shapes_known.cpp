#include <set>

#include "ops/registry.h"
#include "report/shapes.h"
#include "report/similar_names.h"
#include "report/tensors.h"

namespace lamina::report {
namespace {

/// The operator as the source file names it, which may be an older one than `node.op`.
std::string source_operator(const Node& node) { return node.label.substr(0, node.label.find(' ')); }

class Checker {
 public:
  Checker(const compile::Analysis& analysis, std::span<const std::string> operators)
      : analysis_(analysis), wanted_(operators.begin(), operators.end()) {}

  void check(const Scope& scope, size_t index) {
    const Node& node = scope.graph->nodes[index];
    const compile::NodeFacts& facts = scope.facts->nodes[index];
    const bool wanted = is_wanted(node);
    for (size_t output = 0; wanted && output < node.outputs.size(); ++output) {
      const ValueId value = node.outputs[output];
      if (value == kNoValue || is_resolved(analysis_, scope.type(value))) continue;
      const std::string& name = scope.graph->values[value].name;
      // A node of an old opset may have become several, of which the last has the named outputs.
      if (name.empty() && node.label.find("' in ") == std::string::npos) continue;
      faults_.push_back(
          text("{}: output {} has {}{}", node.label, name.empty() ? text("{}", output) : text("'{}'", name),
               scope.lacks_rank(value) ? "" : "an unknown dim: ", shape_text(scope.type(value))));
    }
    for (size_t inner = 0; inner < node.subgraphs.size(); ++inner) {
      if (!facts.subgraphs[inner] && (!facts.op || facts.blocked)) check_unseen(*node.subgraphs[inner], node);
    }
  }

  void report() const {
    // An operator that the model does not have passes, so a misspelt one must not.
    const std::vector<std::string> present(present_.begin(), present_.end());
    for (const std::string& name : wanted_) {
      if (present_.contains(name) || ops::registry().find(name) != nullptr) continue;
      const std::vector<std::string> similar = similar_names(name, present);
      if (!similar.empty() && similar[0].size() <= name.size() + 1 && name.size() <= similar[0].size() + 1)
        fail<InputError>("the model has no operator named '{}'; did you mean '{}'?", name, similar[0]);
    }
    if (faults_.empty()) return;
    fail<ModelError>("{}{}; --explain shows why", faults_[0],
                     faults_.size() > 1 ? text(" (and {} more)", faults_.size() - 1) : "");
  }

 private:
  bool is_wanted(const Node& node) {
    const std::string name = source_operator(node);
    present_.insert(name);
    const bool has_domain = node.op.find('.') != std::string::npos;
    if (has_domain) present_.insert(node.op);
    return wanted_.contains(name) || (has_domain && wanted_.contains(node.op));
  }

  void check_unseen(const Graph& graph, const Node& owner) {
    for (const Node& node : graph.nodes) {
      if (is_wanted(node))
        faults_.push_back(
            text("{}: its outputs are unknown, as Lamina cannot see into {}", node.label, owner.label));
      for (const auto& subgraph : node.subgraphs) check_unseen(*subgraph, owner);
    }
  }

  const compile::Analysis& analysis_;
  std::set<std::string> wanted_;
  std::set<std::string> present_;
  std::vector<std::string> faults_;
};

}  // namespace

void require_known(const compile::Analysis& analysis, std::span<const std::string> operators) {
  if (operators.empty()) return;
  Checker checker(analysis, operators);
  for (const Scope& scope : scopes_of(analysis)) {
    for (size_t index = 0; index < scope.graph->nodes.size(); ++index) checker.check(scope, index);
  }
  checker.report();
}

}  // namespace lamina::report
