#pragma once

#include <cstdint>
#include <variant>

#include "kernels/view.h"

namespace lamina::kernels {

/// From `low` up to, but without, `high`.
struct Uniform {
  float low = 0;
  float high = 1;
};

struct Normal {
  float mean = 0;
  float deviation = 1;
};

using Distribution = std::variant<Uniform, Normal>;

/// The counter-based generator Threefry-2x32 with 20 rounds. The first word of a pair is the low half.
std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter);

/// Fills a box of a float32 tensor. Each element depends on the key and on its row-major position alone.
void fill_noise(std::uint64_t key, const Distribution& distribution, const View& output, BoxSpan box);

}  // namespace lamina::kernels
