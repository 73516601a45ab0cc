#pragma once

#include "base/checked.h"
#include "base/memory.h"

namespace lamina::kernels {

/// Places arrays in scratch, one after the other and each aligned.
struct ScratchArrays {
  /// Returns where the array starts, in bytes.
  template <class T>
  int64_t add(int64_t count) {
    const int64_t start = bytes;
    bytes = checked_add(bytes, round_up(checked_mul(count, sizeof(T)), kAlignment));
    return start;
  }

  int64_t bytes = 0;
};

}  // namespace lamina::kernels
