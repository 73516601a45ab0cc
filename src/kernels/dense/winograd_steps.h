// The SIMD steps of a Winograd convolution. They pass data in lines of kPanel channels.

#pragma once

#include "kernels/dense/product.h"
#include "kernels/dense/strip.h"

namespace lamina::kernels::winograd {

inline constexpr int kMaxSide = 4;
inline constexpr int kMaxPoints = (kMaxSide + 2) * (kMaxSide + 2);
/// Input channels are padded with zeros to a multiple of this.
inline constexpr int64_t kDepthStep = 4;

/// Takes the taps of kDepthStep input channels, as [channel][tap][kPanel], to their points. Each of those is
/// [channel][kPanel], and `point_step` floats after the one before.
void transform_filter(int side, const float* taps, float* points, int64_t point_step);

/// The input of one patch. Steps count floats.
struct Window {
  const float* pixels[kMaxPoints];  ///< Row by row. Each points to channel 0, or to as many zeros.
  int64_t channels;
  int64_t next;  ///< From a pixel to the same one of the next window, for prefetching.
  float* points;
  int64_t point_step;
  int64_t line_step;
};

void transform_window(int side, const Window& window);

/// The matrix products of a few patches, at all points.
struct Products {
  int points;
  int64_t patches;
  int64_t depth;
  int64_t panels;
  const float* windows;  ///< By point, each [line][patch][kPanel].
  int64_t point_step;
  const float* filter;       ///< [panel][point][depth][kPanel]
  const float* next_filter;  ///< The panels that the next call takes, for prefetching.
  float* sums;               ///< [patch][panel][point][kPanel]
};

void multiply_points(const Products& products);

/// The output of one patch. Steps count floats.
struct Patch {
  template <class T>
  struct Pixels {
    T* corner;  ///< At channel 0.
    int64_t row_step;
    int64_t column_step;

    T* at(int row, int column) const { return corner + row * row_step + column * column_step; }
  };

  /// [panel][point][kPanel], from the panel of the first channel on. One more line must be readable.
  const float* sums;
  Interval channels;
  int rows;  ///< This and `columns` are below the side where the patch overhangs the box.
  int columns;
  Pixels<float> y;
  Pixels<const float> residual;  ///< Its corner may be null, and may be that of `y`.
};

void finish_patch(int side, const Patch& patch, const Epilogue& epilogue);

}  // namespace lamina::kernels::winograd
