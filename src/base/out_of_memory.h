#pragma once

#include "lamina/error.hpp"

namespace lamina {

/// The system, or a caller's allocator, gave no memory.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace lamina
