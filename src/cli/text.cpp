#include "cli/text.h"

#include <cmath>
#include <cstdio>

namespace lamina::cli {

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
  if (std::isnan(value)) return "NaN";
  char buffer[32];
  std::snprintf(buffer, sizeof buffer, "%.4g", value);
  return buffer;
}

}  // namespace lamina::cli
