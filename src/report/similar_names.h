#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::report {

/// The few of `names` that a mistyped name may have meant, the closest first.
std::vector<std::string> similar_names(std::string_view name, std::span<const std::string> names);

}  // namespace lamina::report
