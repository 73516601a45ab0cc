#pragma once

#include <array>
#include <optional>

#include "kernels/dense/convolution.h"

namespace lamina::kernels {

/// A 3x3 convolution with stride 1 and one group, by Winograd's F(2x2, 3x3) or F(4x4, 3x3).
///
/// The output is cut into square *patches*, from the corner of the box. The window of input that a patch
/// reads is transformed to 16 or 36 *points*. At each point the convolution is a matrix product over the
/// channels, and a second transform takes the products to the patch. With dilation, the pixels of a patch lie
/// that far apart, and patches interleave.
///
/// Roundings depend on the box, and a NaN or an infinity in a window may turn its whole patch to NaN.
class Winograd {
 public:
  struct Form {
    int side;  ///< Of a patch: 2 or 4.
    int64_t inputs;
    int64_t outputs;
    std::array<int64_t, 2> dilations;

    int points() const { return (side + 2) * (side + 2); }
    /// Along a spatial axis (0 or 1): boxes that are a multiple of this long waste nothing.
    int64_t grain(int axis) const { return side * dilations[axis]; }
    int64_t patches_along(int axis, int64_t length) const;
    int64_t patches(BoxSpan box) const;
  };

  /// The fastest form for outputs of about this shape, or none if the direct way is as fast, or the only one.
  static std::optional<Form> choose(const Convolution::Form& convolution, DimSpan filter_shape,
                                    DimSpan output_shape);

  explicit Winograd(const Form& form) : form_(form) {}

  const Form& form() const { return form_; }

  int64_t packed_bytes() const;
  /// Must come before `run`.
  void pack(const View& filter, ParallelFor parallel_for);

  Convolution::Cost cost(BoxSpan box) const;
  /// Does not use `operands.filter`.
  void run(const Convolution::Operands& operands, BoxSpan box, std::byte* scratch) const;

 private:
  Form form_;
  std::shared_ptr<std::byte> packed_;  ///< By panel, then by point, then by input channel.
};

}  // namespace lamina::kernels
