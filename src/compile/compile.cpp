#include "compile/compile.h"

#include "compile/dead_results.h"
#include "compile/fusion/fuse.h"
#include "compile/inline.h"
#include "compile/rewriter.h"
#include "compile/stages.h"
#include "compile/support.h"
#include "compile/weights.h"
#include "ops/control/internal.h"

namespace lamina::compile {
namespace {

/// Takes over the graph only if it succeeds.
Draft infer_draft(Graph& graph, const Signature& signature, Analyzer& analyzer) {
  // Kernels are driven by their first output, so it needs storage even where nobody wants it.
  for (Node& node : graph.nodes) {
    if (node.outputs[0] == kNoValue) node.outputs[0] = graph.add_value();
  }
  GraphFacts facts;
  try {
    facts = analyzer.infer(graph, signature.types);
  } catch (const Error&) {
    refuse_unsupported(graph, nullptr);
    throw;
  }
  refuse_unsupported(graph, &facts);
  return {std::move(graph), std::move(facts.types), std::move(facts.nodes)};
}

/// The size of a dynamic node's output, if that can be told before the node runs; otherwise 0.
Expr bytes_known_before(const Node& node, const Type& type, const Symbols& symbols) try {
  if (!type.is_tensor() || !type.shape) return 0;
  const Expr bytes = sym::product(*type.shape) * size_of(type.dtype);
  for (const SymbolId id : sym::symbols_of(bytes)) {
    const ValueId origin = symbols[id].origin.value;
    if (origin == kNoValue ||
        std::find(node.outputs.begin(), node.outputs.end(), origin) != node.outputs.end())
      return 0;
  }
  return bytes;
} catch (const Overflow&) {
  return 0;
}

/// See DynamicNode::params.
void add_output_sizes(Draft& draft, const Symbols& symbols) {
  for (size_t index = 0; index < draft.facts.size(); ++index) {
    if (dynamic_cast<const ops::DynamicOperator*>(draft.facts[index].op.get()) == nullptr) continue;
    const Node& node = draft.graph.nodes[index];
    for (const ValueId output : node.outputs) {
      draft.facts[index].params.push_back(
          output == kNoValue ? 0 : bytes_known_before(node, draft.types[output], symbols));
    }
  }
}

/// Makes a segment write each output, so that the caller never gets an input or a weight back.
void detach_outputs(Draft& draft) {
  std::vector<bool> is_fresh(draft.types.size());
  for (const Node& node : draft.graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) is_fresh[output] = true;
    }
  }
  for (ValueId& output : draft.graph.outputs) {
    const Type& type = draft.types[output];
    if (is_fresh[output] || !type.is_tensor() || !type.shape || type.dtype == DType::undefined) {
      is_fresh[output] = false;
      continue;
    }
    const ValueId copy = draft.add_value(Type::tensor(type.dtype, *type.shape));
    draft.graph.values[copy].name = draft.graph.values[output].name;
    draft.graph.nodes.push_back(
        {"lamina.Copy", text("output '{}'", draft.graph.values[copy].name), {output}, {copy}});
    draft.facts.push_back({.op = ops::make_copy_operator()});
    output = copy;
  }
}

}  // namespace

Program compile(Graph graph, const DimBounds& bounds, const Settings& settings) {
  Program program;
  program.symbols = std::make_unique<Symbols>();
  Symbols& symbols = *program.symbols;
  program.is_cautious = settings.cautious;
  prune_deeply(graph);
  program.signature = declare_inputs(graph, bounds, symbols);

  Analyzer analyzer(symbols, {.cautious = settings.cautious, .skip_after_blocked = true});
  Draft draft;
  try {
    draft = infer_draft(graph, program.signature, analyzer);
  } catch (const ModelError&) {
    if (!analyzer.has_assumed()) throw;
    Settings cautious = settings;
    cautious.cautious = true;
    return compile(std::move(graph), bounds, cautious);
  }
  if (inline_taken_subgraphs(draft.graph, draft.facts))
    return compile(std::move(draft.graph), bounds, settings);
  for (Value& value : draft.graph.values) value.constant = {};
  for (const ValueId output : draft.graph.outputs) {
    const Value& value = draft.graph.values[output];
    Type type = draft.types[output];
    if (type.dtype == DType::undefined) type.dtype = value.declared.dtype;
    program.outputs.push_back({value.name, kNoRegister, std::move(type)});
  }
  const std::vector<Guard> guards = outline_blocked(draft);

  Rewriter rewriter(draft, analyzer, symbols, settings);
  fusion::keep_tables_quantized(rewriter);
  fusion::fuse_atrous_convolutions(rewriter);
  rewriter.simplify();
  add_output_sizes(draft, symbols);
  fusion::fuse(rewriter, [&] { drop_dead_nodes(draft, symbols, analyzer.conditions_on_data()); });
  program.has_frugal_form = rewriter.was_asked_if_frugal() && !settings.frugal && !settings.deterministic;
  if (settings.detaches_outputs) detach_outputs(draft);

  const Weights weights = prepare_weights(draft, settings);
  program.weight_bytes = weights.total_bytes;
  cut_into_stages(draft, analyzer.rules(), analyzer.assumptions(), weights.packed_bytes, guards, program);

  for (SymbolId id = 0; id < symbols.input_count(); ++id) program.input_ranges.push_back(symbols.range(id));
  for (const Expr rule : analyzer.plain_rules()) {
    if (symbols.is_from_input_sizes(rule)) program.plain_rules.push_back(rule);
  }
  return program;
}

}  // namespace lamina::compile
