#include "compile/analysis.h"

#include <algorithm>

namespace lamina::compile {

Analysis::Analysis(Graph source, const DimBounds& bounds, bool cautious)
    : graph(std::move(source)), symbols(infer(bounds, cautious)) {}

Symbols& Analysis::infer(const DimBounds& bounds, bool cautious) {
  owned_ = std::make_unique<Symbols>();
  Analyzer analyzer(*owned_, {.cautious = cautious});
  try {
    facts = analyzer.infer(graph, declare_inputs(graph, bounds, *owned_).types);
  } catch (const ModelError&) {
    if (!analyzer.has_assumed()) throw;
    return infer(bounds, true);
  }
  rules = analyzer.rules();
  plain_rules = analyzer.plain_rules();
  // A rule about the dims of a tensor whose rank is unknown tells a user nothing.
  const auto is_nowhere = [&](SymbolId id) { return (*owned_)[id].origin.kind == Origin::Kind::none; };
  std::erase_if(plain_rules,
                [&](Expr rule) { return std::ranges::any_of(sym::symbols_of(rule), is_nowhere); });
  assumptions = analyzer.assumptions();
  for (SymbolId id = 0; id < owned_->size(); ++id) ranges.push_back(owned_->range(id));
  return *owned_;
}

}  // namespace lamina::compile
