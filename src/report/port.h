#pragma once

#include <optional>
#include <string>

#include "base/box.h"
#include "lamina/tensor.hpp"

namespace lamina::report {

/// An input or output of a model in one call.
struct Port {
  std::string name;
  DType dtype = DType::undefined;
  std::optional<Dims> shape;  ///< Absent if it does not follow from the input dims, or it is no tensor.
  Box region;                 ///< The part of that shape which is meant.
};

}  // namespace lamina::report
