#pragma once

#include "kernels/dense/product.h"

namespace lamina::kernels {

/// Convolutions with too few outputs in a group to fill a vector. Their vectors run along the input channels.
///
/// `product.weights` has a column for each input channel. With `group_outputs` of 0 there is one group of
/// weights, and as many outputs as inputs: with one channel in the weights, output j takes input j alone, and
/// with kQuad, its group of that many. Otherwise the weights have one channel and a group for each output,
/// which sums the inputs of the convolution's group.
void convolve_channelwise(const Product& product, int64_t group_outputs, std::byte* scratch);

/// The sizes of such a convolution, for planning.
struct ChannelwiseSize {
  int64_t lines = 0;
  int64_t pixels = 0;  ///< Of one line.
  int64_t taps = 1;
  int64_t outputs = 0;
  int64_t summed_channels = 0;  ///< For each output; 0 if `group_outputs` is.
  int64_t mixed_channels = 1;   ///< The channels of the weights.
  bool packed = false;
};

/// Enough for any convolution that is nowhere larger.
int64_t scratch_bytes(const ChannelwiseSize& size);
double estimate_cycles(const ChannelwiseSize& size);

}  // namespace lamina::kernels
