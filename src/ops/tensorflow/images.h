#pragma once

#include "ops/expansion.h"

// What TensorFlow's operators on images have in common.
namespace lamina::ops::tensorflow {

/// Where the channels lie. ONNX's operators want them after the batch, which is a view of the same storage.
class ImageFormat {
 public:
  ImageFormat(int rank, bool channels_last) : rank_(rank), channels_last_(channels_last) {}
  /// From the attribute `data_format`.
  ImageFormat(const Attributes& attributes, int rank);

  int rank() const { return rank_; }
  int spatial_rank() const { return rank_ - 2; }
  int channel_axis() const { return channels_last_ ? rank_ - 1 : 1; }
  int spatial_axis(int index) const { return index + (channels_last_ ? 1 : 2); }

  /// Checks the rank, and moves the channels to axis 1.
  ValueId to_onnx(Expander& x, ValueId image, std::string_view name = "input") const;
  ValueId from_onnx(Expander& x, ValueId image) const;

  /// Checks that a list has a positive number for each axis, and 1 for the batch and the channels. Returns
  /// the rest.
  std::vector<int64_t> spatial(const std::vector<int64_t>& values, std::string_view name) const;

 private:
  int rank_;
  bool channels_last_;
};

/// How a window slides over the spatial axes.
struct Sliding {
  /// Reads the padding from the attributes. The lists cover all axes; `all_dilations` may be empty.
  Sliding(const Attributes& attributes, const ImageFormat& format, const std::vector<int64_t>& all_strides,
          const std::vector<int64_t>& all_dilations = {});

  struct Axis {
    Expr count;  ///< Of windows.
    Expr pad;    ///< At the start.
    Expr reach;  ///< From the start of the first window to the end of the last.
  };
  /// Requires what TensorFlow does of the sizes.
  Axis place(Expander& x, int axis, Expr size, Expr taps) const;

  /// The same placement, for an ONNX convolution or pool.
  Attributes onnx_attributes() const;

  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> pads;  ///< At the starts, then at the ends. Zeros if `same`.
  bool same;
};

/// Throws ModelError unless a value is a list of `length` integers.
Shape size_list(Expander& x, ValueId value, size_t length, std::string_view name);
/// Checks that a value has this shape.
ValueId with_shape(Expander& x, ValueId value, const Shape& shape, std::string_view name);

/// Resizes an NHWC image as TensorFlow does. `mode` is nearest, linear, cubic or area.
ValueId resize_image(Expander& x, ValueId image, ValueId size, const std::string& mode, bool align_corners,
                     bool half_pixel_centers);

}  // namespace lamina::ops::tensorflow
