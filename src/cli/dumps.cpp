#include "cli/dumps.h"

#include <fnmatch.h>

#include <set>

namespace lamina::cli {
namespace {

/// A name wins over its reading as a glob. One that is not listed is left for the importer to find or refuse:
/// it may be a weight, or lie outside what the outputs need.
std::vector<std::string> matches(const std::string& pattern, const std::vector<TensorInfo>& tensors) {
  if (find_tensor(tensors, pattern) != nullptr || pattern.find_first_of("*?[") == std::string::npos)
    return {pattern};
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) {
    if (::fnmatch(pattern.c_str(), tensor.name.c_str(), 0) == 0) names.push_back(tensor.name);
  }
  if (names.empty()) {
    throw InputError("--dump '" + pattern +
                     "' matches no tensor outside loops and branches; `lamina shapes --all` lists the names");
  }
  return names;
}

}  // namespace

std::vector<std::string> add_dumps(const Source& source, const std::vector<std::string>& patterns,
                                   Options& options) {
  if (patterns.empty()) return {};
  const Shapes shapes = Shapes::infer(source, options);
  options.outputs = shapes.output_names();
  std::vector<TensorInfo> tensors;
  for (std::string& name : shapes.intermediate_names()) tensors.push_back({std::move(name)});
  std::set<std::string> chosen(options.outputs.begin(), options.outputs.end());
  std::vector<std::string> added;
  for (const std::string& pattern : patterns) {
    for (std::string& name : matches(pattern, tensors)) {
      if (chosen.insert(name).second) added.push_back(std::move(name));
    }
  }
  options.outputs.insert(options.outputs.end(), added.begin(), added.end());
  return added;
}

}  // namespace lamina::cli
