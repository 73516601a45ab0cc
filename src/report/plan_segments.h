#pragma once

#include "plan/target_inventory.h"
#include "report/json.h"

namespace lamina::report {

/// One entry of a plan's `segments`. `steps` has the label of each step, and `keys` the name under which each
/// item of the inventory is listed, if it is.
Json segment_json(const plan::Inventory& inventory, std::span<const std::string> keys, Json steps,
                  int64_t held_bytes);

}  // namespace lamina::report
