#pragma once

#include "lamina/lamina.hpp"

namespace lamina {

/// Whether parts of one axis of an output need only parts of the inputs.
struct AxisSplit {
  std::vector<std::pair<std::string, int>> sources;  ///< The inputs and their axes that move with it.
  std::string obstacle;                              ///< If not empty: the node that prevents it, and how.
};

struct TensorNames {
  std::vector<std::string> outputs;
  /// The tensors that nodes make outside loops and branches, in order. Options::outputs can choose them.
  std::vector<std::string> intermediates;
  /// The values of loops and branches that have no namesake outside.
  std::vector<std::string> inner;
};

/// What the command and the Python package need beyond the public interface.
struct Internals {
  static AxisSplit axis_split(const Model& model, const std::string& output, int axis, const DimValues& dims);
  /// Hashes of the bytes of the model's own file, under "", and of those beside it that have been read. They
  /// are stored in pickles. Throws ModelError if a file has changed since the load.
  static std::map<std::string, std::uint64_t> file_hashes(const Model& model);
  /// An input or an overridable one, or null. Unlike `find_tensor`, it is quick among thousands.
  static const TensorInfo* find_input(const Model& model, const std::string& name);
  static TensorNames tensor_names(const Shapes& shapes);
};

}  // namespace lamina
