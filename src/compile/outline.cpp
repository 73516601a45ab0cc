#include "compile/outline.h"

#include "graph/prune.h"
#include "ops/control/internal.h"

namespace lamina::compile {

std::vector<Guard> outline_blocked(Draft& draft) {
  Graph& outer = draft.graph;
  std::vector<bool> stays;
  for (const NodeFacts& facts : draft.facts) stays.push_back(!facts.blocked && !facts.skipped);
  if (std::find(stays.begin(), stays.end(), false) == stays.end()) return {};

  auto inner = std::make_shared<Graph>();
  auto called = std::make_shared<GraphFacts>();
  Node call{.op = std::string(kVariantOp)};
  std::vector<Guard> guards;
  std::vector<ValueId> inner_id(outer.values.size(), kNoValue);
  std::vector<int> argument_of(outer.values.size(), -1);

  const auto pass_in = [&](ValueId value) {
    const Type& type = draft.types[value];
    if (type.is_tensor() && (!type.shape || type.dtype == DType::undefined)) {
      guards.push_back({call.inputs.size(), Guard::Need::rank});
    }
    argument_of[value] = call.captures++;
    inner->inputs.push_back(inner_id[value] = inner->add_value(outer.values[value]));
    call.inputs.push_back(value);
    called->arguments.push_back(type);
  };
  for (size_t index = 0; index < outer.nodes.size(); ++index) {
    if (stays[index]) continue;
    Node node = outer.nodes[index];
    for (ValueId& input : node.inputs) {
      if (input == kNoValue) continue;
      if (inner_id[input] == kNoValue) pass_in(input);
      input = inner_id[input];
    }
    if (const std::optional<ops::Blocked>& blocked = draft.facts[index].blocked) {
      const int argument = argument_of[outer.nodes[index].inputs[blocked->input]];
      guards.push_back({static_cast<size_t>(argument), blocked->need});
    }
    for (ValueId& output : node.outputs) {
      if (output == kNoValue) continue;
      draft.types[output] = {};
      output = inner_id[output] = inner->add_value(outer.values[output]);
    }
    inner->nodes.push_back(std::move(node));
  }

  for (const ValueId output : outer.outputs) {
    const bool listed = std::find(call.outputs.begin(), call.outputs.end(), output) != call.outputs.end();
    if (inner_id[output] == kNoValue || argument_of[output] >= 0 || listed) continue;
    call.outputs.push_back(output);
    inner->outputs.push_back(inner_id[output]);
  }
  call.subgraphs = {inner};
  keep_flagged(outer.nodes, stays);
  keep_flagged(draft.facts, stays);
  outer.nodes.push_back(std::move(call));
  draft.facts.push_back({.op = ops::make_call_operator(), .subgraphs = {called}});
  return guards;
}

}  // namespace lamina::compile
