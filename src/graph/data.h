#pragma once

#include <memory>
#include <vector>

#include "lamina/tensor.hpp"

namespace lamina {

/// A value at run time: a tensor, a sequence of tensors, or neither (an empty optional, an absent input).
struct Data {
  Tensor tensor;
  std::shared_ptr<const std::vector<Tensor>> sequence;

  bool empty() const { return !tensor && !sequence; }
};

}  // namespace lamina
