#include "base/printable.h"

#include <algorithm>
#include <bit>
#include <cstdio>

namespace lamina {
namespace {

struct Character {
  char32_t code;
  size_t length;  ///< 0 if the bytes are no UTF-8.
};

Character decode(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return {lead, 1};
  if (length == 1 || length > 4 || length > text.size()) return {lead, 0};
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return {lead, 0};
    code = (code << 6) | (next & 0x3f);
  }
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_valid = code >= kSmallest[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return is_valid ? Character{code, length} : Character{lead, 0};
}

bool is_unsafe(char32_t code) {
  // Controls, marks of direction, characters without width, separators of lines, and tags.
  constexpr std::pair<char32_t, char32_t> kRanges[] = {
      {0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},   {0x200b, 0x200f},  {0x2028, 0x202e},
      {0x2060, 0x206f}, {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xe0000, 0xe007f}};
  return std::any_of(std::begin(kRanges), std::end(kRanges),
                     [&](const auto& range) { return code >= range.first && code <= range.second; });
}

/// JSON's spelling, so that a document stays valid.
std::string escape(char32_t code) {
  if (code > 0xffff) return escape(0xd7c0 + (code >> 10)) + escape(0xdc00 + (code & 0x3ff));
  char buffer[16];
  std::snprintf(buffer, sizeof buffer, "\\u%04x", static_cast<unsigned>(code));
  return buffer;
}

std::string escape_character(Character character) {
  if (character.length != 0) return escape(character.code);
  constexpr std::string_view kDigits = "0123456789abcdef";
  return {'\\', 'x', kDigits[character.code >> 4], kDigits[character.code & 15]};
}

template <class Substitute>
std::string substitute_unsafe(std::string_view text, const Substitute& substitute) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character character = decode(text);
    if (character.length == 0 || is_unsafe(character.code)) {
      result += substitute(character);
    } else {
      result += text.substr(0, character.length);
    }
    text.remove_prefix(std::max<size_t>(character.length, 1));
  }
  return result;
}

}  // namespace

std::string one_line(std::string_view text) { return substitute_unsafe(text, escape_character); }

std::string printable(std::string_view text) {
  return substitute_unsafe(
      text, [](Character character) { return character.code == '\n' ? "\n" : escape_character(character); });
}

std::string replace_unprintable(std::string_view text, char mark) {
  return substitute_unsafe(text, [&](Character /*character*/) { return mark; });
}

std::string message_lines(std::span<const std::string> lines) {
  std::string message;
  for (const std::string& line : lines) message += (message.empty() ? "" : "\n  ") + one_line(line);
  return message;
}

std::string message_of(const std::exception& error) {
  return dynamic_cast<const HasOwnLines*>(&error) != nullptr ? error.what() : one_line(error.what());
}

}  // namespace lamina
