#pragma once

#include <span>

#include "kernels/dense/product.h"

namespace lamina::kernels {

/// A tile has this many pixels, or one fewer.
inline constexpr int kTilePixels = 8;

/// The inputs, and the outputs, of each group in `mix_channels`: the floats in 128 bits.
inline constexpr int kQuad = 4;

/// The micro-kernel's job in a channelwise convolution: a few output pixels of one line.
///
/// It follows a pointer to each input pixel, so borders, strides and dilations are all the same to it. Taps
/// that are neighbours along the line form a run, in which a pixel is loaded once for all windows that hold
/// it.
struct PixelTile {
  /// Pixel p and tap t of a run read its input `p * slide + t`. See `pixel_tile_shape`.
  struct Shape {
    int pixels;
    int run_taps;
    int slide;

    int run_inputs() const { return (pixels - 1) * slide + run_taps; }
  };

  Shape shape{};
  int pixels = 0;  ///< Those that are stored.

  // The first tap of each run, and the taps outside runs, numbered as in the weights.
  std::span<const int64_t> runs;
  std::span<const int64_t> single_taps;
  /// `shape.run_inputs()` pointers for each run, then `shape.pixels` for each single tap.
  const float* const* inputs = nullptr;
  int64_t input_offset = 0;  ///< From each of those to channel 0.

  Interval channels;  ///< Counted from the panel at `weights`.
  const float* weights = nullptr;
  int64_t panel_step = 0;

  const Epilogue* epilogue = nullptr;  ///< Its late steps are left to the caller.
  int64_t column = 0;                  ///< The output that channel 0 belongs to.
  float* c = nullptr;                  ///< Column 0 of the first pixel.
  const float* residual = nullptr;
  int64_t c_step = 0;
  int64_t residual_step = 0;
};

/// For lines of `pixels` outputs whose windows of `taps` are `slide` taps apart; 0 if that is no whole
/// number. The runs do not depend on `pixels`, and so neither does the order of a sum.
PixelTile::Shape pixel_tile_shape(int64_t pixels, int64_t taps, int64_t slide);

/// Gives each channel an output of its own.
void filter_channels(const PixelTile& tile);
/// Gives each channel an output that sums its group of kQuad. Each tap has kQuad rows of weights, and runs
/// have three taps.
void mix_channels(const PixelTile& tile);
/// Adds all channels into one output.
void sum_channels(const PixelTile& tile);

}  // namespace lamina::kernels
