#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lamina::cli {

/// Escapes control characters other than line breaks, so that a name in a model cannot steer the terminal.
std::string printable(std::string_view text);

/// Writes `text`, made printable, to standard output, and ends its last line.
void print(std::string_view text);

/// "[1, 3, 224, 224]"
std::string shape_text(std::span<const std::int64_t> shape);

/// With four significant digits.
std::string number_text(double value);

}  // namespace lamina::cli
