#pragma once

#include "compile/analyzer.h"
#include "compile/signature.h"

namespace lamina::compile {

/// All that inference finds in a source graph, for reports. Nothing is folded or rewritten.
class Analysis {
  /// Starts from new symbols, since all that a failed attempt learnt may rest on its assumptions.
  Symbols& infer(const DimBounds& bounds, bool cautious);

  std::unique_ptr<Symbols> owned_;

 public:
  /// A `cautious` one makes no assumptions.
  Analysis(Graph source, const DimBounds& bounds, bool cautious = false);

  Graph graph;
  GraphFacts facts;
  std::vector<Rule> rules;
  std::vector<Expr> plain_rules;
  std::vector<Rule> assumptions;
  std::vector<sym::Range> ranges;  ///< By symbol.
  Symbols& symbols;                ///< Last, because its initializer fills in the others.
};

}  // namespace lamina::compile
