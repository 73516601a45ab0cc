#pragma once

#include <cstdint>

namespace lamina {

/// The CPUs that this process may use, by its affinity and its control group's quota.
int usable_cpus();

}  // namespace lamina
