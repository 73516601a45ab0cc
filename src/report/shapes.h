#pragma once

#include <string>

#include "compile/analysis.h"

namespace lamina::report {

std::string shapes_json(const compile::Analysis& analysis);
std::string shapes_summary(const compile::Analysis& analysis);
std::string shapes_table(const compile::Analysis& analysis);

}  // namespace lamina::report
