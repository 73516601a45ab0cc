#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lamina {

/// Every allocation, and every buffer in an arena, starts on a cache line.
inline constexpr std::int64_t kAlignment = 64;

/// Uninitialised, aligned memory; large blocks ask for huge pages. Throws Error when there is none.
std::shared_ptr<std::byte> allocate(std::int64_t bytes);

/// Like `allocate`, but straight from the system, to which it returns when freed.
std::shared_ptr<std::byte> allocate_pages(std::int64_t bytes);

}  // namespace lamina
