#pragma once

#include <functional>
#include <string>

#include "formats/tensorflow/messages.h"

namespace lamina::formats::tensorflow {

/// What to import of a GraphDef.
struct Request {
  struct Port {
    std::string name;    ///< In the result.
    std::string tensor;  ///< As TensorFlow names it; ":0" is optional.
    DeclaredType type;   ///< For an input. What is left out comes from its node.
  };

  /// The graph is cut at these. Any other placeholder that is needed becomes an input under its node's name.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The value of a VarHandleOp, VariableV2 or Variable node; false if there is none. Asked only when needed.
  std::function<Tensor(const NodeDef&)> variable;
};

/// Imports what the outputs need. Each tensor is named as in TensorFlow ("conv/Relu:0"), with the names of
/// the calls around it in front. A node's label starts with TensorFlow's name for its operator.
///
/// Ordinary operators become "tf.NAME", whether Lamina knows them or not. Their attributes keep their names;
/// a bool becomes an int, a type its DType's number, and a shape a list with -1 for an unknown dim, which is
/// absent if the rank is unknown.
Graph import_graph(const GraphDef& source, const Bytes& file, const Request& request);

/// Imports one function of the library, with its arguments and results as the inputs and outputs. A resource
/// argument is an input that holds the variable's value.
Graph import_function(const GraphDef& source, const Bytes& file, std::string_view name);

/// How many outputs a node has, going by its operator's name. It is 1 for an operator that is not known.
int output_count(const GraphDef& source, const NodeDef& node);

}  // namespace lamina::formats::tensorflow
