#pragma once

#include <optional>
#include <string_view>

namespace lamina::formats {

/// For a file that is often mistaken for a model: what it is, and what to do about it.
std::optional<std::string_view> describe_other_format(std::string_view contents);

bool is_git_lfs_pointer(std::string_view contents);
bool is_html(std::string_view contents);

}  // namespace lamina::formats
