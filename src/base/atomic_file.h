#pragma once

#include <span>
#include <string>
#include <string_view>

namespace lamina {

/// Writes `pieces`, one after another, as the file `path`. It appears only once it is whole: on failure an
/// older file stays as it was, and so does any mapping of it on success. Throws std::system_error.
void write_file_atomically(const std::string& path, std::span<const std::string_view> pieces);

}  // namespace lamina
