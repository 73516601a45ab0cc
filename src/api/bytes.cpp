#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.h"
#include "lamina/lamina.hpp"

namespace lamina {
namespace {

std::optional<long double> unit_bytes(std::string unit) {
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib"))
    return {};
  return std::pow(rest == "b" ? 1000.0L : 1024.0L, prefix + 1);
}

}  // namespace

std::int64_t parse_bytes(std::string_view size) {
  const std::string_view number = size.substr(0, size.find_first_not_of("0123456789."));
  const std::string_view unit =
      size.substr(std::min(size.find_first_not_of(' ', number.size()), size.size()));
  const std::optional<long double> scale = unit_bytes(std::string(unit));
  const auto points = std::count(number.begin(), number.end(), '.');
  // A fraction of a byte is more likely a forgotten unit.
  if (!scale || points > (*scale == 1 ? 0 : 1) || points == std::ssize(number))
    fail<InputError>("'{}' is not a size; expected bytes, or a number with a unit, such as 256MiB or 1.5GB",
                     size);

  // By hand, because the C library's decimal point depends on the locale.
  long double digits = 0;
  long double divisor = 1;
  for (size_t index = 0; index < number.size(); ++index) {
    if (number[index] == '.') continue;
    digits = digits * 10 + (number[index] - '0');
    if (index > number.find('.')) divisor *= 10;
  }
  const long double bytes = digits * *scale / divisor;
  if (!(bytes < 0x1p63L)) fail<InputError>("the size '{}' does not fit in 64 bits", size);
  return static_cast<std::int64_t>(bytes);
}

}  // namespace lamina
