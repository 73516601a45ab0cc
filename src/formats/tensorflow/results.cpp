#include "formats/tensorflow/results.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "formats/tensorflow/importer.h"

namespace lamina::formats::tensorflow {
namespace {

/// Operators that are there for their effect. What only they read is no result either.
constexpr std::string_view kEffectPrefixes[] = {
    "Apply",          "Assert",    "Assign",  "InitializeTable", "LookupTableImport",
    "MergeV2",        "Queue",     "Restore", "ResourceApply",   "ResourceScatter",
    "ResourceSparse", "Save",      "Sharded", "SparseApply",     "TensorArrayClose",
    "IsVariableInit", "VarIsInit", "Destroy", "ControlTrigger",  "NoOp"};
/// Operators whose outputs are no results when nothing reads them.
constexpr std::string_view kSourcesAndPlumbing[] = {
    "Const",         "Placeholder",      "PlaceholderV2", "PlaceholderWithDefault",
    "Variable",      "VariableV2",       "VarHandleOp",   "ReadVariableOp",
    "Enter",         "RefEnter",         "Exit",          "RefExit",
    "NextIteration", "RefNextIteration", "Switch",        "RefSwitch",
    "LoopCond",      "TensorArrayV3"};

bool has_scope(std::string_view name, std::string_view scope) {
  for (size_t end = name.find('/'); end != std::string_view::npos; end = name.find('/')) {
    // A second scope of one name gets a suffix such as "_1".
    const std::string_view part = name.substr(0, end);
    if (part.starts_with(scope) && part.find_first_not_of("_0123456789", scope.size()) == std::string::npos)
      return true;
    name.remove_prefix(end + 1);
  }
  return false;
}

bool is_effect(const NodeDef& node) {
  const auto begins = [&](std::string_view prefix) { return node.op.starts_with(prefix); };
  return std::ranges::any_of(kEffectPrefixes, begins) || node.op.find("Summary") != std::string_view::npos ||
         has_scope(node.name, "gradients") || has_scope(node.name, "gradient_tape") ||
         has_scope(node.name, "report_uninitialized_variables") || has_scope(node.name, "Initializer") ||
         has_scope(node.name, "AssertGuard");
}

bool is_plumbing(const NodeDef& node) { return std::ranges::count(kSourcesAndPlumbing, node.op) > 0; }

class Finder {
 public:
  explicit Finder(const GraphDef& graph) : graph_(graph), nodes_(graph.nodes.size()) {
    std::unordered_map<std::string_view, size_t> indices;
    for (size_t index = 0; index < nodes_.size(); ++index) indices.emplace(graph.nodes[index].name, index);
    for (size_t index = 0; index < nodes_.size(); ++index) {
      for (const std::string_view input : graph.nodes[index].inputs) {
        const bool is_control = input.starts_with('^');
        const auto found = indices.find(split_tensor_name(input.substr(is_control ? 1 : 0)).first);
        if (found == indices.end()) continue;
        nodes_[found->second].is_awaited |= is_control;
        if (is_control) continue;
        nodes_[found->second].readers.push_back(index);
        nodes_[index].sources.push_back(found->second);
      }
    }
    spread(&Facts::is_set_aside, is_effect);
    spread(&Facts::follows_input, [](const NodeDef& node) { return node.op == "Placeholder"; });
  }

  std::vector<std::string> results() const {
    std::vector<size_t> found;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (is_result(index)) found.push_back(index);
    }
    if (found.empty()) {
      // What a loop hands out is mostly counters, so it is a result only if nothing else is.
      for (size_t index = 0; index < nodes_.size(); ++index) {
        if (is_unread(index) && graph_.nodes[index].op.ends_with("Exit")) found.push_back(index);
      }
    }
    // Beside what follows from the inputs, the rest is left over from building the graph.
    if (std::ranges::any_of(found, [&](size_t index) { return nodes_[index].follows_input; }))
      std::erase_if(found, [&](size_t index) { return !nodes_[index].follows_input; });

    std::vector<std::string> names;
    for (const size_t index : found) {
      const NodeDef& node = graph_.nodes[index];
      names.emplace_back(node.name);
      if (node.op.ends_with("Merge") || node.op.starts_with("FusedBatchNorm")) continue;
      for (int output = 1; output < output_count(graph_, node); ++output)
        names.push_back(text("{}:{}", node.name, output));
    }
    return names;
  }

 private:
  struct Facts {
    std::vector<size_t> sources;
    std::vector<size_t> readers;
    bool is_awaited = false;  ///< By a control edge.
    bool is_set_aside = false;
    bool follows_input = false;
  };

  /// Sets a flag on some nodes, and on all that depend on their data.
  void spread(bool Facts::*flag, bool (*is_origin)(const NodeDef&)) {
    std::vector<size_t> pending;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (is_origin(graph_.nodes[index])) pending.push_back(index);
    }
    while (!pending.empty()) {
      Facts& facts = nodes_[pending.back()];
      pending.pop_back();
      if (std::exchange(facts.*flag, true)) continue;
      pending.insert(pending.end(), facts.readers.begin(), facts.readers.end());
    }
  }

  /// Whether a node only hands on a source, or a part of a loop or a branch: "w/read", "cond/switch_t".
  bool is_leftover(size_t index) const {
    const NodeDef& node = graph_.nodes[index];
    if (node.op != "Identity" || nodes_[index].sources.empty()) return is_plumbing(node);
    const NodeDef& source = graph_.nodes[nodes_[index].sources[0]];
    const std::string_view last = node.name.substr(node.name.rfind('/') + 1);
    const bool is_scoped = last.size() < node.name.size();
    if (source.op.ends_with("Switch") || source.op == "ReadVariableOp") return true;
    // TensorFlow itself puts an Identity after each output of a While or an If.
    const bool is_automatic =
        last.starts_with("Identity") && (source.op.ends_with("While") || source.op.ends_with("If"));
    return is_scoped && (last == "read" || last == "pred_id" || is_automatic);
  }

  bool is_unread(size_t index) const {
    const Facts& facts = nodes_[index];
    return !facts.is_set_aside && facts.readers.empty() && !facts.is_awaited;
  }

  bool is_result(size_t index) const {
    if (!is_unread(index) || is_leftover(index)) return false;
    const std::vector<int64_t> types = find_attr(graph_.nodes[index].attrs, "T").types;
    if (types.size() == 1 && (types[0] == kString || types[0] == kResource || types[0] == kVariant))
      return false;
    return output_count(graph_, graph_.nodes[index]) > 0;
  }

  const GraphDef& graph_;
  std::vector<Facts> nodes_;
};

}  // namespace

std::vector<std::string> likely_results(const GraphDef& graph) { return Finder(graph).results(); }

}  // namespace lamina::formats::tensorflow
