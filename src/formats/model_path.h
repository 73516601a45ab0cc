#pragma once

#include <string>
#include <string_view>

#include "base/mapped_file.h"

namespace lamina::formats {

/// Maps a file that belongs to a model. `location` starts from the folder of the model's file, and must stay
/// inside it. Throws ModelError, also for a Git LFS pointer or an HTML page in the file's place.
Bytes open_data_file(const std::string& model_path, std::string_view location);

/// The same, whatever the file holds.
Bytes map_side_file(const std::string& model_path, std::string_view location);

}  // namespace lamina::formats
