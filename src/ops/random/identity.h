#pragma once

#include "graph/graph.h"
#include "kernels/random/noise.h"

namespace lamina::ops {

/// The same for one node in every compilation of a model, and different for any other node.
inline std::uint64_t identity_of(const Node& node) {
  auto identity = static_cast<std::uint64_t>(node.outputs[0]);
  for (const char letter : node.label)
    identity = kernels::random_bits(identity, static_cast<unsigned char>(letter));
  return identity;
}

}  // namespace lamina::ops
