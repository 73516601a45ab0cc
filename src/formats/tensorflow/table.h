#pragma once

#include <map>
#include <string>
#include <string_view>

namespace lamina::formats::tensorflow {

using Table = std::map<std::string, std::string, std::less<>>;

/// Whether the contents end as those of a checkpoint's index do.
bool is_table(std::string_view contents);

/// Reads a checkpoint's index, which has LevelDB's table format, and verifies its checksums. Throws
/// WireError.
Table read_table(std::string_view contents);

}  // namespace lamina::formats::tensorflow
