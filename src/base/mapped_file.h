#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace lamina {

/// Read-only bytes and whatever keeps them alive.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

/// A file's contents. A large file is mapped, and must not be changed in place while it is in use; a
/// small one is read. Throws std::system_error, which callers turn into their own kind of Error.
Bytes map_file(const std::string& path);

/// Whether `map_file` mapped these contents, and did not copy them.
bool is_mapped(const Bytes& file);

class Descriptor;

/// Reserves space for `bytes` in an empty file, and maps it. Throws std::system_error.
std::shared_ptr<char> map_for_writing(const Descriptor& file, std::int64_t bytes);

/// Lets the system take back the resident pages of a range inside a file that was mapped here. They
/// are read again if touched. Any other memory is left alone.
void release_mapped_pages(const void* data, std::int64_t bytes);

}  // namespace lamina
