#pragma once

#include "compile/analyzer.h"
#include "compile/signature.h"

namespace lamina::compile {

/// All that inference finds in a source graph, for reports. Nothing is folded or rewritten.
struct Analysis {
  Analysis(Graph source, const DimBounds& bounds);

  Graph graph;
  Symbols symbols;
  GraphFacts facts;
  std::vector<Rule> rules;
  std::vector<Expr> plain_rules;
  std::vector<Rule> assumptions;
  std::vector<sym::Range> ranges;  ///< By symbol.
};

}  // namespace lamina::compile
