#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/printable.h"

namespace lamina::cli {

/// Writes `text`, made printable, to standard output, and ends its last line.
void print(std::string_view text);

/// "[1, 3, 224, 224]"
std::string shape_text(std::span<const std::int64_t> shape);

/// With four significant digits.
std::string number_text(double value);

}  // namespace lamina::cli
