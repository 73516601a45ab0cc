#pragma once

#include "base/checked.h"

namespace lamina::kernels {

/// Complex numbers, with their real and imaginary parts apart.
struct Planes {
  float* real;
  float* imaginary;
};

/// `fft` reads and writes up to this many elements past the end of each plane of its data.
inline constexpr int64_t kFftOverrun = 16;

/// Whether `fft` takes this length: whether it has no prime factor above 13.
bool has_small_factors(int64_t length);

/// Writes exp(-2 pi i k / length) for each k below `length`.
void write_roots(int64_t length, Planes roots);

/// The forward transforms of `lines` interleaved lines: element k of line j is at `k * lines + j`. A line's
/// bits do not depend on the others, or on their number. Returns `data` or `spare`, whichever has the result.
Planes fft(int64_t length, int64_t lines, Planes roots, Planes data, Planes spare);

}  // namespace lamina::kernels
