#pragma once

#include "plan/launch.h"
#include "plan/storage.h"

namespace lamina::plan {

/// Appends a schedule's launches to `list`, and calls `added` after each. That may run it and clear the list.
void emit_launches(const Sequence& sequence, const Group& root, const Storage& storage, int threads,
                   LaunchList& list, FunctionRef<void()> added);

}  // namespace lamina::plan
