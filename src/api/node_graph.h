#pragma once

#include "compile/analysis.h"

namespace lamina::api {

/// One node of a model's file, cut out as a graph of its own. The importer may have made several nodes of it.
struct NodeGraph {
  std::string label;
  Graph graph;
  // In the node's order, with kNoValue for an absent one. Each input is a value of its own.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // For each of those: a node of the model, and the operand's position in it.
  std::vector<std::pair<size_t, size_t>> input_places;
  std::vector<std::pair<size_t, size_t>> output_places;
};

/// `name` is that of the node, or of one of its outputs. Throws InputError if there is no such node, or the
/// shapes of its inputs are not numbers.
NodeGraph cut_out_node(const compile::Analysis& analysis, const std::string& name);

}  // namespace lamina::api
