#pragma once

#include <string>

#include "compile/analysis.h"

namespace lamina::report {

/// `explained` names a tensor whose explanation the document should hold too.
std::string shapes_json(const compile::Analysis& analysis, const std::optional<std::string>& explained);
std::string shapes_summary(const compile::Analysis& analysis);
std::string shapes_table(const compile::Analysis& analysis);

/// Throws ModelError if an output of one of these operators has a dim or a rank that the input sizes do not
/// decide.
void require_known(const compile::Analysis& analysis, std::span<const std::string> operators);

}  // namespace lamina::report
