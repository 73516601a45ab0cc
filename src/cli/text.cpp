#include "cli/text.h"

#include <algorithm>
#include <bit>
#include <cstdio>

namespace lamina::cli {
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
  return code != '\n' && std::any_of(std::begin(kRanges), std::end(kRanges), [&](const auto& range) {
           return code >= range.first && code <= range.second;
         });
}

/// JSON's spelling, so that a document stays valid.
std::string escape(char32_t code) {
  if (code > 0xffff) return escape(0xd7c0 + (code >> 10)) + escape(0xdc00 + (code & 0x3ff));
  char buffer[16];
  std::snprintf(buffer, sizeof buffer, "\\u%04x", static_cast<unsigned>(code));
  return buffer;
}

std::string escape_breaks(std::string_view text, bool keeps_indented) {
  std::string result;
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] != '\n' || (keeps_indented && text.substr(index).starts_with("\n  "))) {
      result += text[index];
    } else {
      result += escape('\n');
    }
  }
  return printable(result);
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto [code, length] = decode(text);
    if (length == 0) {
      result += {'\\', 'x', kDigits[code >> 4], kDigits[code & 15]};
    } else if (is_unsafe(code)) {
      result += escape(code);
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string one_line(std::string_view text) { return escape_breaks(text, false); }
std::string message_text(std::string_view text) { return escape_breaks(text, true); }

void print(std::string_view text) {
  std::fputs(printable(text).c_str(), stdout);
  if (!text.ends_with('\n')) std::fputc('\n', stdout);
}

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string dims;
  for (const std::int64_t dim : shape) dims += (dims.empty() ? "" : ", ") + std::to_string(dim);
  return '[' + dims + ']';
}

std::string number_text(double value) {
  char buffer[32];
  std::snprintf(buffer, sizeof buffer, "%.4g", value);
  return buffer;
}

}  // namespace lamina::cli
