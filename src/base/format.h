#pragma once

// Only {fmt}'s light front end is included here; format.cpp alone compiles the formatter.
#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lamina {

std::string format_erased(fmt::string_view pattern, fmt::format_args args);

/// fmt::format, for numbers and strings.
template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// "[1, 3, 224, 224]"
std::string list_text(std::span<const std::int64_t> values);

/// "1.5 MiB"
std::string bytes_text(std::int64_t bytes);

}  // namespace lamina
