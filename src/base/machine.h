#pragma once

#include <cstdint>

namespace lamina {

/// The CPUs that this process may use, by its affinity and its control group's quota.
int usable_cpus();

/// The bytes that this process could still allocate and touch, by the machine, its control group and its
/// resource limits. Files in the page cache count as free.
std::int64_t available_memory();

/// The swap space that the machine has left.
std::int64_t free_swap();

}  // namespace lamina
