#pragma once

#include <string>

#include "compile/analysis.h"

namespace lamina::report {

/// A web page that needs nothing else, from the JSON of a plan. Throws InputError if that is no plan.
std::string plan_page(const std::string& title, const std::string& plan, const compile::Analysis& analysis);

}  // namespace lamina::report
