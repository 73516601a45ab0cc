#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include <array>

#include "base/format.h"

namespace lamina {

std::string format_erased(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

std::string list_text(std::span<const std::int64_t> values) {
  std::string result = "[";
  for (const std::int64_t& value : values) {
    if (&value != values.data()) result += ", ";
    result += std::to_string(value);
  }
  return result + "]";
}

std::string bytes_text(std::int64_t bytes) {
  if (bytes < 1024) return text("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return text("{:.1f} {}", amount, kUnits[unit]);
}

}  // namespace lamina
