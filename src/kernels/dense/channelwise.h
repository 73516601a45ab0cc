#pragma once

#include "kernels/dense/product.h"

namespace lamina::kernels {

/// Convolutions with too few outputs in a group to fill a vector. Their vectors run along the input channels.
///
/// `product.weights` has one channel, and a column for each input channel. With `group_outputs` of 0 the
/// convolution is depthwise: output j takes channel j alone, and there is one group of weights. Otherwise
/// each output has a group of weights to itself, and sums the channels of the convolution's group.
void convolve_channelwise(const Product& product, int64_t group_outputs, std::byte* scratch);

/// The sizes of such a convolution, for planning.
struct ChannelwiseSize {
  int64_t lines = 0;
  int64_t pixels = 0;  ///< Of one line.
  int64_t taps = 1;
  int64_t outputs = 0;
  int64_t summed_channels = 0;  ///< For each output; 0 if depthwise.
  bool packed = false;
};

/// Enough for any convolution that is nowhere larger.
int64_t scratch_bytes(const ChannelwiseSize& size);
double estimate_cycles(const ChannelwiseSize& size);

}  // namespace lamina::kernels
