#pragma once

#include "graph/graph.h"
#include "runtime/descriptions.h"

namespace lamina::api {

using runtime::InputMask;

/// The inputs whose `values` are given, and are few enough to be sizes.
InputMask inputs_that_may_decide(const lamina_call& call);

/// The graph of one call of an operator, with static shapes, in which formats and strides play no part. It
/// has one input for each of the call's, but a variadic list gives one for each member. Integer arrays and
/// the inputs in `constants` are constant. Its last node is the operator. Throws InputError.
Graph operator_graph(const lamina_operator& op, const lamina_call& call, InputMask constants);

/// By input of an operator's graph: the type to which its scalars are converted, or `undefined`.
std::vector<DType> converted_types(const Graph& graph);

/// Whether the operator takes a list as its members, rather than as a sequence.
bool spreads_lists(const lamina_operator& op);

}  // namespace lamina::api
