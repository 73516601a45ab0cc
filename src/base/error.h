#pragma once

#include <exception>
#include <string_view>

#include "base/format.h"
#include "lamina/error.hpp"

namespace lamina {

/// Throws a user's error: `fail<InputError>("input '{}' is missing", name)`.
template <class E, class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw E(format_erased(pattern, fmt::make_format_args(args...)));
}

/// Inside a handler for Error: throws the same kind of error, with "`context`: " before its message.
[[noreturn]] void rethrow_with_context(std::string_view context);

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

}  // namespace lamina

/// For Lamina's own bugs, never for a user's mistake. Always on; throws, so a host process survives.
#define LAMINA_ASSERT(condition) \
  (__builtin_expect(!!(condition), 1) ? void() : ::lamina::assertion_failed(#condition, __FILE__, __LINE__))
