#pragma once

// Names in a model are any bytes. These functions keep them from steering a terminal or forging lines.

#include <exception>
#include <span>
#include <string>
#include <string_view>

namespace lamina {

/// Escapes control characters, characters that reorder or hide text, and bytes that are no UTF-8. Valid JSON
/// keeps its meaning.
std::string one_line(std::string_view text);

/// The same, but it leaves line breaks, which must be the text's own.
std::string printable(std::string_view text);

/// Puts `mark` in the place of whatever `one_line` would escape.
std::string replace_unprintable(std::string_view text, char mark);

/// A message of several lines, each escaped, and all but the first indented.
std::string message_lines(std::span<const std::string> lines);

struct HasOwnLines {};

/// An error whose message comes from `message_lines`.
template <class E>
class WithLines final : public E, public HasOwnLines {
 public:
  using E::E;
};

/// An error's message for a terminal. It is one line, unless the error is WithLines.
std::string message_of(const std::exception& error);

}  // namespace lamina
