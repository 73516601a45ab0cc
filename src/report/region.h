#pragma once

// What the reports on slices have in common.

#include "graph/storage_format.h"
#include "report/json.h"

namespace lamina::report {

/// [[begin, end], ...]
Json region_json(BoxSpan box);
/// "[0:1, 4:8]"
std::string region_text(BoxSpan box);

/// The format, the stored shape, and the stored box that holds a logical one.
Json stored_json(const StorageFormat& format, DimSpan shape, BoxSpan box);
std::string stored_text(const StorageFormat& format, DimSpan shape, BoxSpan box);

}  // namespace lamina::report
