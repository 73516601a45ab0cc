#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lamina::kernels {

/// Aligned, uninitialised memory for packed weights. Most matrices are smaller than a huge page, so they
/// share huge pages: those take a tenth of the time to touch first, and spare the TLB when weights stream
/// past.
std::shared_ptr<std::byte> allocate_weights(int64_t bytes);

}  // namespace lamina::kernels
