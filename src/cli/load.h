#pragma once

#include "lamina/lamina.hpp"

namespace lamina::cli {

/// Model::load, but if `--dim` gives sizes that break a rule, the error names the rule and the nearest valid
/// sizes rather than the node that fails on them.
Model load_model(const std::string& path, const Options& options);

}  // namespace lamina::cli
