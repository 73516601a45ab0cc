#include "cli/text.h"

#include <cstdio>

namespace lamina::cli {

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  result.reserve(text.size());
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if ((code >= 0x20 && code != 0x7f) || code == '\n') {
      result += character;
    } else {
      // JSON's spelling, so that a document stays valid.
      result += {'\\', 'u', '0', '0', kDigits[code >> 4], kDigits[code & 15]};
    }
  }
  return result;
}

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
