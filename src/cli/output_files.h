#pragma once

#include "lamina/lamina.hpp"

namespace lamina::cli {

/// The .npy files of a run's outputs. None has its name before it is whole, and an error or an interrupt
/// leaves no temporary file.
class OutputFiles {
 public:
  /// Creates the folder.
  OutputFiles(const std::string& folder, const std::vector<TensorInfo>& outputs);

  const std::string& path_of(const std::string& name) const { return paths_.at(name); }

  /// Storage inside an output's file. No tensor if its path is a pipe or a device, or too many files are
  /// open.
  Tensor reserve(const TensorInfo& output, const std::vector<std::int64_t>& shape);
  /// Completes an output's file. If storage was reserved, `tensor` must be that.
  void save(const std::string& name, const Tensor& tensor);

 private:
  std::map<std::string, std::string> paths_;
  std::map<std::string, NpyWriter> writers_;
  size_t most_writers_;
};

}  // namespace lamina::cli
