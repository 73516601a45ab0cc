#pragma once

// The shape rule that convolutions and pools share.

#include "graph/attributes.h"
#include "graph/type.h"

namespace lamina::ops {

class Inference;

/// An attribute with `count` elements of at least `least`, which is also their default.
Dims list_attribute(const Attributes& attributes, std::string_view name, size_t count, int64_t least);

/// The attributes that decide an output's size and where it lies over the input. With `__may_be_empty`, as in
/// TensorFlow, there may be no window along an axis.
class Placement {
 public:
  struct Axis {
    Expr size;
    Expr pad;  ///< At the start.
    Expr end_pad;
  };

  Placement(const Attributes& attributes, size_t rank, bool transposed);

  /// `extent` is the length of the dilated window. With `ceil_mode` the last window may overhang the padding,
  /// provided that it starts before the input ends.
  Axis forward(Inference& node, size_t axis, Expr input, Expr extent, int64_t stride,
               bool ceil_mode = false) const;
  /// Leaves `end_pad` unset.
  Axis transposed(Inference& node, size_t axis, Expr input, Expr extent, int64_t stride) const;

 private:
  bool is_same() const { return auto_pad_ == "SAME_UPPER" || auto_pad_ == "SAME_LOWER"; }
  int64_t end_pad(size_t axis) const { return pads_[axis + pads_.size() / 2]; }
  Expr first_share(Expr total) const;

  std::string auto_pad_;
  Dims pads_;
  Dims output_padding_;
  Dims output_shape_;
  int64_t least_size_;
};

}  // namespace lamina::ops
