#include "formats/onnx/node_order.h"

#include <unordered_map>

#include "base/error.h"

namespace lamina::formats::onnx {

std::string label_of(const NodeMessage& node) {
  std::string_view name = node.name;
  for (const std::string_view output : node.outputs) {
    if (name.empty()) name = output;
  }
  return name.empty() ? std::string(node.op) : text("{} '{}'", node.op, name);
}

std::vector<const NodeMessage*> runnable_order(std::span<const NodeMessage> nodes) {
  std::unordered_map<std::string_view, size_t> producers(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string_view output : nodes[index].outputs) {
      if (!output.empty()) producers.emplace(output, index);
    }
  }

  // Depth first, on a stack of our own: a chain of nodes may be as long as the graph.
  enum class State : std::uint8_t { unseen, open, placed };
  struct Visit {
    size_t node;
    size_t next_use;
  };
  std::vector<State> states(nodes.size(), State::unseen);
  std::vector<Visit> stack;
  std::vector<const NodeMessage*> order;
  order.reserve(nodes.size());
  const auto open = [&](size_t index) {
    if (states[index] != State::unseen) return;
    states[index] = State::open;
    stack.push_back({index, 0});
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    open(root);
    while (!stack.empty()) {
      const NodeMessage& node = nodes[stack.back().node];
      const size_t use = stack.back().next_use++;
      if (use == node.inputs.size() + node.captures.size()) {
        states[stack.back().node] = State::placed;
        order.push_back(&node);
        stack.pop_back();
        continue;
      }
      const std::string_view name =
          use < node.inputs.size() ? node.inputs[use] : node.captures[use - node.inputs.size()];
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::open) {
        fail<ModelError>("the graph has a cycle: {} uses '{}', which depends on its own result",
                         label_of(node), name);
      }
      open(producer->second);
    }
  }
  return order;
}

}  // namespace lamina::formats::onnx
