#include "compile/analysis.h"

namespace lamina::compile {

Analysis::Analysis(Graph source, const DimBounds& bounds) : graph(std::move(source)) {
  Analyzer analyzer(symbols, {});
  facts = analyzer.infer(graph, declare_inputs(graph, bounds, symbols).types);
  rules = analyzer.rules();
  plain_rules = analyzer.plain_rules();
  assumptions = analyzer.assumptions();
  for (SymbolId id = 0; id < symbols.size(); ++id) ranges.push_back(symbols.range(id));
}

}  // namespace lamina::compile
