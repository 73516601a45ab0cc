#pragma once

#include <deque>
#include <string>
#include <vector>

#include "compile/analysis.h"

namespace lamina::report {

/// The source graph or one of its subgraphs, with what is known of it.
struct Scope {
  const Graph* graph;
  const compile::GraphFacts* facts;
  const Scope* outer = nullptr;
  size_t node = 0;  ///< The node of `outer` that has this subgraph.

  const Node& owner() const { return outer->graph->nodes[node]; }
  const Type& type(ValueId value) const { return facts->types[value]; }
  bool lacks_rank(ValueId value) const {
    return value != kNoValue && !type(value).shape && !type(value).sequence;
  }
  /// An input of a node whose rank is unknown, or kNoValue.
  ValueId rankless_input(size_t index) const;
  /// The inputs, the constants, and then each node's outputs with that node.
  std::vector<std::pair<ValueId, const Node*>> defined_values() const;
};

/// Every graph that can run; a subgraph follows all those around it.
std::deque<Scope> scopes_of(const compile::Analysis& analysis);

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

/// Why something is not known at load, and what the user can do.
struct Loss {
  std::string why;
  std::string advice;
};

/// Why a node's result has no known rank. Absent if it only inherits that from an input.
std::optional<Loss> rank_loss(const Scope& scope, size_t node);
Loss input_rank_loss(const Scope& scope, ValueId input);
/// For a node whose shape rule was blocked. `subject` is what is unknown: "it", "its result's rank".
Loss blocked_loss(const Scope& scope, size_t node, std::string_view subject);

bool is_printable(Expr dim);
/// `_long` in place of a formula that nobody could read.
std::string dim_text(Expr dim);
/// "[batch, 3]", "unknown rank", "sequence of n x [?, 3]"
std::string shape_text(const Type& type);

}  // namespace lamina::report
