#include "compile/analysis.h"

namespace lamina::compile {

Analysis::Analysis(Graph source, const DimBounds& bounds)
    : graph(std::move(source)), symbols(infer(bounds, false)) {}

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
  assumptions = analyzer.assumptions();
  for (SymbolId id = 0; id < owned_->size(); ++id) ranges.push_back(owned_->range(id));
  return *owned_;
}

}  // namespace lamina::compile
