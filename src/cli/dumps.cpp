#include "cli/dumps.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "api/internals.h"

namespace lamina::cli {
namespace {

/// As in a name, ":0" is optional.
bool glob_matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         (name.ends_with(":0") &&
          ::fnmatch(pattern.c_str(), name.substr(0, name.size() - 2).c_str(), 0) == 0);
}

/// A name wins over its reading as a glob. One that is not listed is left for the importer to find or refuse:
/// it may be a weight, or lie outside what the outputs need.
std::vector<std::string> matches(const std::string& pattern, const std::vector<TensorInfo>& tensors,
                                 const std::vector<std::string>& inner) {
  if (find_tensor(tensors, pattern) != nullptr) return {pattern};
  if (std::find(inner.begin(), inner.end(), pattern) != inner.end())
    throw InputError("--dump '" + pattern + "': a tensor inside a loop or a branch cannot be dumped");
  if (pattern.find_first_of("*?[") == std::string::npos) return {pattern};
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) {
    if (glob_matches(pattern, tensor.name)) names.push_back(tensor.name);
  }
  if (names.empty()) {
    throw InputError("--dump '" + pattern +
                     "' matches no tensor that a node makes outside loops and branches; `lamina shapes "
                     "--all` lists the names");
  }
  return names;
}

}  // namespace

std::vector<std::string> add_dumps(const Source& source, const std::vector<std::string>& patterns,
                                   Options& options) {
  if (patterns.empty()) return {};
  const TensorNames names = Internals::tensor_names(Shapes::infer(source, options));
  std::vector<TensorInfo> tensors;
  tensors.reserve(names.intermediates.size());
  for (const std::string& name : names.intermediates) tensors.push_back({name});

  // An output or a dump that is spelt "y" stands for the tensor "y:0" too.
  std::set<std::string> chosen;
  const auto choose = [&](const std::string& name) {
    const TensorInfo* tensor = find_tensor(tensors, name);
    return chosen.insert(tensor != nullptr ? tensor->name : name).second;
  };
  options.outputs = names.outputs;
  for (const std::string& name : names.outputs) choose(name);
  std::vector<std::string> added;
  for (const std::string& pattern : patterns) {
    for (std::string& name : matches(pattern, tensors, names.inner)) {
      if (choose(name)) added.push_back(std::move(name));
    }
  }
  options.outputs.insert(options.outputs.end(), added.begin(), added.end());
  return added;
}

}  // namespace lamina::cli
