#pragma once

#include "lamina/lamina.hpp"

namespace lamina::cli {

/// Adds the tensors that `patterns` name, or match as globs, to the outputs that `options` choose. Returns
/// those that were no outputs before. Throws InputError for a pattern that finds none.
std::vector<std::string> add_dumps(const Source& source, const std::vector<std::string>& patterns,
                                   Options& options);

}  // namespace lamina::cli
