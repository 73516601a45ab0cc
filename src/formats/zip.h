#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "base/mapped_file.h"

namespace lamina::formats {

bool is_zip(std::string_view contents);

/// Visits the name and the contents of each file in a zip archive, of any size. A stored file refers to the
/// archive, and a deflated one is unpacked. Throws InputError; errors of `visit` get the file's name too.
void for_each_zip_member(const Bytes& archive, FunctionRef<void(std::string_view, const Bytes&)> visit);

}  // namespace lamina::formats
