#pragma once

// The small languages of the options' values. Malformed text throws UsageError.

#include <span>
#include <string>

#include "cli/commands.h"
#include "lamina/lamina.hpp"

namespace lamina::cli {

Options parse_options(const ModelArguments& arguments);

/// Reads "logits[:, :, 0:64]". The name may be left out when there is one output, and `...` stands for
/// whole axes.
Regions parse_regions(std::span<const std::string> arguments, const std::vector<TensorInfo>& outputs);

}  // namespace lamina::cli
