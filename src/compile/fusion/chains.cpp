// Elementwise nodes of one shape, as one node.

#include "compile/fusion/match.h"
#include "compile/fusion/patterns.h"
#include "ops/math/chain.h"
#include "ops/math/elementwise.h"

namespace lamina::compile::fusion {
namespace {

using kernels::Chain;
using Kind = Chain::Operand::Kind;

/// A node that joins a chain runs later than it did, and its inputs live that much longer.
constexpr int kMaxDelay = 12;

/// One node as a chain, and the values that are its inputs.
struct Link {
  Chain chain;
  ValueIds inputs;
  ValueId output;
};

std::optional<Link> link_of(const Rewriter& graph, const Node& node) {
  const ops::Operator* op = graph.facts(node).op.get();
  if (const auto* fused = dynamic_cast<const ops::Chain*>(op))
    return Link{fused->chain(), node.inputs, node.outputs[0]};
  const auto* elementwise = dynamic_cast<const ops::Elementwise*>(op);
  const kernels::RowKernel* kernel = elementwise != nullptr ? elementwise->row_kernel() : nullptr;
  if (kernel == nullptr || kernel->output != graph.type(node.outputs[0]).dtype) return std::nullopt;
  // Integer arithmetic can fail, and the message should name its own node.
  const size_t count = elementwise->operand_count();
  if (count > 1 && is_integer(kernel->output)) return std::nullopt;

  Link link{.output = node.outputs[0]};
  Chain::Step& step = link.chain.steps.emplace_back(Chain::Step{*kernel, count, {}});
  for (size_t index = 0; index < count; ++index) {
    if (kernel->inputs[index] != graph.type(node.inputs[index]).dtype) return std::nullopt;
    step.operands[index].index = index;
    link.inputs.push_back(node.inputs[index]);
  }
  return link;
}

/// Joins links, given in the order of running. Empty if that takes too many steps or inputs.
std::optional<Link> join(const Rewriter& graph, const std::vector<Link>& links) {
  Link joined{.output = links.back().output};
  std::vector<Chain::Step>& steps = joined.chain.steps;
  std::unordered_map<ValueId, Chain::Operand> known;
  const auto operand_for = [&](ValueId value, bool may_be_number) -> Chain::Operand {
    const std::optional<double> number = is_float32(graph, value) ? scalar_of(graph, value) : std::nullopt;
    if (number && may_be_number) return {Kind::number, 0, static_cast<float>(*number)};
    const auto [entry, is_new] = known.try_emplace(value, Chain::Operand{Kind::input, joined.inputs.size()});
    if (is_new) joined.inputs.push_back(value);
    return entry->second;
  };
  for (const Link& link : links) {
    const size_t first = steps.size();
    for (Chain::Step step : link.chain.steps) {
      for (size_t index = 0; index < step.operand_count; ++index) {
        Chain::Operand& operand = step.operands[index];
        if (operand.kind == Kind::step) operand.index += first;
        if (operand.kind == Kind::input)
          operand = operand_for(link.inputs[operand.index], step.operand_count > 1);
      }
      steps.push_back(step);
    }
    known[link.output] = {Kind::step, steps.size() - 1};
  }
  if (steps.size() > Chain::kMaxSteps || joined.inputs.size() > Chain::kMaxInputs) return std::nullopt;
  for (size_t index = 0; index < joined.inputs.size(); ++index)
    joined.chain.inputs[index] = graph.type(joined.inputs[index]).dtype;
  joined.chain.output = graph.type(joined.output).dtype;
  return joined;
}

bool is_read_only_by(const Rewriter& graph, ValueId value, const std::vector<Link>& links) {
  int64_t reads = 0;
  for (const Link& link : links) reads += std::count(link.inputs.begin(), link.inputs.end(), value);
  return reads == graph.readers(value);
}

/// Adds a node that only the links read, and returns them all joined; or changes nothing.
std::optional<Link> grow(const Rewriter& graph, std::vector<Link>& links, const ValueIds& candidates) {
  const Shape& shape = shape_of(graph, links.back().output);
  for (const ValueId value : candidates) {
    const Node* node = graph.producer(value);
    // A smaller node would be computed again for each element that it broadcasts to.
    if (node == nullptr || graph.position(value) + kMaxDelay < graph.next_position() ||
        shape_of(graph, value) != shape || !is_read_only_by(graph, value, links)) {
      continue;
    }
    std::optional<Link> link = link_of(graph, *node);
    if (!link) continue;
    links.insert(links.begin(), *std::move(link));
    if (std::optional<Link> joined = join(graph, links)) return joined;
    links.erase(links.begin());
  }
  return std::nullopt;
}

}  // namespace

bool fuse_chain(Rewriter& graph) {
  std::optional<Link> last = link_of(graph, graph.node());
  if (!last) return false;
  std::vector<Link> links{*last};
  while (std::optional<Link> longer = grow(graph, links, last->inputs)) last = std::move(longer);
  if (links.size() == 1) return false;
  const Type result = Type::tensor(last->chain.output, shape_of(graph, last->output));
  return replace_with(
      graph, graph.add_inferred("lamina.Chain", last->inputs,
                                {.op = std::make_shared<ops::Chain>(std::move(last->chain))}, result));
}

}  // namespace lamina::compile::fusion
