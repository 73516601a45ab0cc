#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lamina::cli {

/// Escapes control characters other than line breaks, characters that reorder or hide text, and bytes that
/// are no UTF-8, so that a name in a model cannot steer the terminal. Valid JSON keeps its meaning.
std::string printable(std::string_view text);

/// Escapes line breaks too.
std::string one_line(std::string_view text);

/// For a message, whose own further lines are indented by two spaces: escapes any other line break.
std::string message_text(std::string_view text);

/// Writes `text`, made printable, to standard output, and ends its last line.
void print(std::string_view text);

/// "[1, 3, 224, 224]"
std::string shape_text(std::span<const std::int64_t> shape);

/// With four significant digits.
std::string number_text(double value);

}  // namespace lamina::cli
