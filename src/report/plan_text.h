#pragma once

#include "report/json.h"

namespace lamina::report {

/// A plan's document, for people.
std::string plan_summary(const Json& plan);

}  // namespace lamina::report
