#pragma once

#include "base/checked.h"

namespace lamina::plan {

/// A tape gave sym::Tape::kInvalid, which has two causes.
class InvalidSize : public Overflow {
 public:
  const char* what() const noexcept override {
    return "at these input sizes, the model divides a size by zero, or a size does not fit in 64 bits";
  }
};

}  // namespace lamina::plan
