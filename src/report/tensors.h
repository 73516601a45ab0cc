#pragma once

#include <string>
#include <vector>

#include "compile/analysis.h"

namespace lamina::report {

/// A named value of the source graph, or of a subgraph.
struct Entry {
  const std::string* name;
  const Type* type;
  const Node* producer;  ///< Null for an input or a constant.
};

/// Every name once, in the order of the graph; a subgraph's follow all those around it.
std::vector<Entry> named_tensors(const compile::Analysis& analysis);

/// Whether an expression is a formula of the input dims that is short enough to print.
bool is_resolved(const compile::Analysis& analysis, Expr expr);
bool is_resolved(const compile::Analysis& analysis, const Type& type);

/// Why an output of a node of the main graph has no known rank, though its inputs do. Empty if that is not
/// so.
std::string why_rank_is_lost(const compile::Analysis& analysis, size_t node);

/// `_long` in place of a formula that nobody could read.
std::string dim_text(Expr dim);
/// "[batch, 3]", "unknown rank", "sequence of n x [?, 3]"
std::string shape_text(const Type& type);

}  // namespace lamina::report
