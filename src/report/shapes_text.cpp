#include <set>

#include "compile/support.h"
#include "report/shapes.h"
#include "report/table.h"
#include "report/tensors.h"

namespace lamina::report {
namespace {

using compile::Analysis;

/// The summary lists no more causes than this.
constexpr size_t kMaxCauses = 12;

Table ports(const Analysis& analysis, std::span<const ValueId> values) {
  Table table;
  for (const ValueId id : values) {
    const Type& type = analysis.facts.types[id];
    table.add({analysis.graph.values[id].name, std::string(name_of(type.dtype)), shape_text(type)});
  }
  return table;
}

Table inputs(const Analysis& analysis) {
  const Graph& graph = analysis.graph;
  Table table = ports(analysis, graph.inputs);
  for (const Node& node : graph.nodes) {
    const auto missing = compile::missing_type(node);
    if (missing && missing->kind == "Input" && node.outputs.size() == 1 && node.outputs[0] != kNoValue)
      table.add({graph.values[node.outputs[0]].name, "unsupported"});
  }
  return table;
}

std::string rules(const Analysis& analysis) {
  Table rules;
  for (const Expr rule : analysis.plain_rules) rules.add({dim_text(rule)});
  Table assumptions;
  for (const compile::Rule& rule : analysis.assumptions) {
    assumptions.add({dim_text(rule.condition), text("{}: {}", rule.node, rule.why)});
  }
  return (rules.empty() ? "Rules\n  none: any size is valid\n" : rules.section("Rules")) +
         assumptions.section("The shapes assume (other sizes still run)");
}

/// One line for each place where knowledge is lost, not for each tensor that suffers from it.
std::string causes(const Analysis& analysis, std::span<const Entry> entries) {
  std::set<sym::SymbolId> hidden;
  for (const Entry& entry : entries) {
    for (const Expr dim : entry.type->shape.value_or(Shape())) {
      if (analysis.symbols.is_from_input_sizes(dim)) continue;
      for (const sym::SymbolId id : sym::symbols_of(dim)) {
        if (id >= analysis.symbols.input_count()) hidden.insert(id);
      }
    }
  }
  std::vector<std::vector<std::string>> rows;
  for (const Scope& scope : scopes_of(analysis)) {
    for (const ValueId input : scope.graph->inputs) {
      if (scope.outer != nullptr || !scope.lacks_rank(input)) continue;
      const Loss loss = input_rank_loss(scope, input);
      rows.push_back({scope.graph->values[input].name, text("{}; {}", loss.why, loss.advice)});
    }
    for (size_t index = 0; index < scope.graph->nodes.size(); ++index) {
      const Node& node = scope.graph->nodes[index];
      if (std::none_of(node.outputs.begin(), node.outputs.end(),
                       [&](ValueId id) { return scope.lacks_rank(id); }))
        continue;
      if (const std::optional<Loss> loss = rank_loss(scope, index)) rows.push_back({node.label, loss->why});
    }
  }
  for (const sym::SymbolId id : hidden) {
    const compile::Symbol& symbol = analysis.symbols[id];
    rows.push_back({symbol.bound ? text("{} <= {}", analysis.symbols.name(id), dim_text(*symbol.bound))
                                 : analysis.symbols.name(id),
                    symbol.node.empty() ? symbol.why : text("{}: {}", symbol.node, symbol.why)});
  }
  Table table;
  for (size_t row = 0; row < std::min(rows.size(), kMaxCauses); ++row) table.add(rows[row]);
  if (rows.size() > kMaxCauses) table.add({text("and {} more", rows.size() - kMaxCauses)});
  return table.section("Unresolved");
}

}  // namespace

std::string shapes_summary(const Analysis& analysis) {
  const std::vector<Entry> entries = named_tensors(analysis);
  const auto resolved = std::count_if(entries.begin(), entries.end(),
                                      [&](const Entry& entry) { return is_resolved(analysis, *entry.type); });
  return inputs(analysis).section("Inputs") + ports(analysis, analysis.graph.outputs).section("Outputs") +
         rules(analysis) + causes(analysis, entries) +
         text("{} of {} tensors have a shape that follows from the input sizes.\n", resolved, entries.size());
}

std::string shapes_table(const Analysis& analysis) {
  Table table;
  for (const Entry& entry : named_tensors(analysis)) {
    const std::string source = entry.producer != nullptr ? entry.producer->op
                               : entry.type->constant    ? "constant"
                                                         : "input";
    table.add({*entry.name, source, std::string(name_of(entry.type->dtype)), shape_text(*entry.type)});
  }
  return table.section("Tensors") + rules(analysis);
}

}  // namespace lamina::report
