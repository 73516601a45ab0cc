#include "formats/tensorflow/saver.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

namespace lamina::formats::tensorflow {
namespace {

// Real savers stay far below these. They stop cycles and recursion.
constexpr int kMostHops = 64;
constexpr int kMostDepth = 4;
constexpr size_t kMostNodes = size_t{1} << 22;

/// The graph, or one call of a function.
struct Frame {
  std::unordered_map<std::string_view, const NodeDef*> nodes;
  const FunctionDef* function = nullptr;
  const Frame* caller = nullptr;
  const NodeDef* call = nullptr;
  int depth = 0;
};

struct Origin {
  const Frame* frame = nullptr;
  const NodeDef* node = nullptr;  ///< Null if it could not be followed.
  int output = 0;
};

std::string_view node_name(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

/// Follows an input back through Identities and arguments.
Origin origin_of(const Frame* frame, const NodeDef* node, size_t input) {
  for (int hop = 0; hop < kMostHops && input < node->inputs.size(); ++hop) {
    const std::string_view tensor = node->inputs[input];
    if (const auto found = frame->nodes.find(node_name(tensor)); found != frame->nodes.end()) {
      node = found->second;
      input = 0;
      if (node->op != "Identity" && node->op != "RefIdentity")
        return {frame, node, split_tensor_name(tensor).second};
    } else if (frame->function != nullptr) {
      const auto& arguments = frame->function->inputs;
      const auto argument = std::ranges::find(arguments, tensor, &FunctionDef::Argument::name);
      if (argument == arguments.end()) break;
      input = argument - arguments.begin();
      node = frame->call;
      frame = frame->caller;
    } else {
      break;
    }
  }
  return {};
}

class Follower {
 public:
  explicit Follower(const GraphDef& graph) : graph_(graph) {}

  SavedPlaces follow(std::string_view restore_op) && {
    const Frame& top = add_frame(graph_.nodes, {});
    std::unordered_set<const NodeDef*> seen;
    for (std::vector<std::string_view> pending{restore_op}; !pending.empty();) {
      const auto found = top.nodes.find(node_name(pending.back()));
      pending.pop_back();
      if (found == top.nodes.end() || !seen.insert(found->second).second) continue;
      visit(top, *found->second);
      pending.insert(pending.end(), found->second->inputs.begin(), found->second->inputs.end());
    }
    return std::move(places_);
  }

 private:
  const Frame& add_frame(const std::vector<NodeDef>& nodes, Frame frame) {
    for (const NodeDef& node : nodes) frame.nodes.emplace(node.name, &node);
    node_count_ += nodes.size();
    return frames_.emplace_back(std::move(frame));
  }

  void visit(const Frame& frame, const NodeDef& node) {
    if (node.op == "Assign" || node.op == "AssignVariableOp") return note_assignment(frame, node);
    std::string_view callee = node.op;
    if (node.op.ends_with("PartitionedCall")) {
      for (const FunctionName& function : find_attr(node.attrs, "f").functions) callee = function.name;
    }
    const auto found = graph_.functions.find(callee);
    if (found == graph_.functions.end() || frame.depth == kMostDepth || node_count_ > kMostNodes) return;
    const FunctionDef& function = found->second;
    const Frame& inner = add_frame(function.nodes, {{}, &function, &frame, &node, frame.depth + 1});
    for (const NodeDef& part : function.nodes) visit(inner, part);
  }

  void note_assignment(const Frame& frame, const NodeDef& node) {
    const Origin variable = origin_of(&frame, &node, 0);
    const Origin value = origin_of(&frame, &node, 1);
    if (variable.node == nullptr || value.node == nullptr || value.node->op != "RestoreV2") return;
    const std::vector<std::string_view>& keys = strings_of(origin_of(value.frame, value.node, 1).node);
    const std::vector<std::string_view>& parts = strings_of(origin_of(value.frame, value.node, 2).node);
    const auto index = static_cast<size_t>(value.output);
    // A constant may leave out repeats of its last element, and is all empty strings if it has none.
    const std::string_view part = parts.empty() ? "" : parts[std::min(index, parts.size() - 1)];
    if (!keys.empty()) places_[variable.node->name] = {keys[std::min(index, keys.size() - 1)], part};
  }

  const std::vector<std::string_view>& strings_of(const NodeDef* constant) {
    const auto [entry, is_new] = strings_.try_emplace(constant);
    if (is_new && constant != nullptr && constant->op == "Const") {
      for (const std::string_view tensor : find_attr(constant->attrs, "value").tensors)
        entry->second = read_strings(tensor);
    }
    return entry->second;
  }

  const GraphDef& graph_;
  std::deque<Frame> frames_;
  size_t node_count_ = 0;
  std::map<const NodeDef*, std::vector<std::string_view>> strings_;
  SavedPlaces places_;
};

}  // namespace

SavedPlaces follow_restore(const GraphDef& graph, std::string_view restore_op) {
  return Follower(graph).follow(restore_op);
}

}  // namespace lamina::formats::tensorflow
