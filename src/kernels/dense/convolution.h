#pragma once

#include <vector>

#include "kernels/dense/product.h"
#include "kernels/view.h"

namespace lamina::kernels {

/// A convolution or a transposed one, over one to three axes, as products over gathered rows, or
/// channelwise if a group has few outputs.
///
/// Shapes are ONNX's: [batch, channels, ...] for images, and for the filter [outputs, inputs / groups, ...],
/// or [inputs, outputs / groups, ...] if transposed. Images have stride 1 along the channels.
///
/// A transposed convolution falls into phases: the outputs that are a whole number of strides apart use the
/// same subset of the taps, and are an ordinary convolution with those.
class Convolution {
 public:
  struct Form {
    bool transposed = false;
    int64_t groups = 1;
    Dims strides;
    Dims dilations;
  };

  struct Operands {
    View x;
    View filter;  ///< Once packed, only its shape matters.
    View y;
    DimSpan pads;  ///< Before each spatial axis: of `x`, or if transposed, cut from `y`. May be negative.
    View residual;
    Epilogue epilogue;
  };

  struct Cost {
    double flops;
    double cycles;
    int64_t scratch_bytes;
  };

  Convolution() = default;
  explicit Convolution(Form form) : form_(std::move(form)) {}

  const Form& form() const { return form_; }
  bool is_depthwise(DimSpan filter_shape) const;

  /// Decides to use a packed filter, and returns its size in bytes. `pack` must follow before `run`.
  int64_t choose_packing(DimSpan filter_shape);
  void pack(const View& filter, ParallelFor parallel_for);

  /// Uses only shapes and pads.
  Cost cost(const Operands& operands, BoxSpan box) const;
  void run(const Operands& operands, BoxSpan box, std::byte* scratch) const;

 private:
  /// The taps `first`, `first + tap_period`, ... of one axis.
  struct Phase {
    int64_t first;
    int64_t taps;
  };
  using Phases = SmallVector<Phase, 3>;

  int64_t group_outputs(DimSpan filter_shape) const;
  int64_t group_inputs(DimSpan filter_shape) const;
  /// Each output lies in the vector that holds its inputs: depthwise, or in groups of four.
  bool stays_in_lanes(DimSpan filter_shape) const;
  bool has_few_outputs(DimSpan filter_shape) const;
  int64_t tap_period(size_t axis) const;
  /// How many phases have taps, along one axis and in all.
  int64_t phase_count(DimSpan filter_shape, size_t axis) const;
  int64_t phase_count(DimSpan filter_shape) const;
  Phase phase(DimSpan filter_shape, size_t axis, int64_t first) const;
  Phases numbered_phases(DimSpan filter_shape, int64_t number) const;
  Weights weights(const View& filter, const Phases& phases) const;
  bool is_padded(const Operands& operands) const;
  /// Widely dilated windows hold much padding. Along such an axis the output is cut into zones in which the
  /// same taps are padding, and those taps are left out.
  bool has_zones(DimSpan filter_shape, size_t axis) const;
  void run_zones(const Operands& operands, Box& box, size_t axis, std::byte* scratch) const;
  /// Computes the outputs of `box` that are a whole number of phases away from its corner.
  void run_phase(const Operands& operands, BoxSpan box, std::byte* scratch) const;

  Form form_;
  bool uses_packed_ = false;
  std::vector<PackedWeights> packed_;  ///< By phase.
};

}  // namespace lamina::kernels
