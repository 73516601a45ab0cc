#pragma once

#include "kernels/view.h"

namespace lamina::kernels {

/// Samples one picture of `crops` for each row (top, left, bottom, right) of `boxes`, whose corners are
/// fractions of the image that `owners` names. Images are NHWC; all is float32 but the int32 `owners`.
struct Cropping {
  View images;
  View boxes;
  View owners;
  View crops;
  bool nearest;
  float outside;  ///< The value beyond an image's border.
};

/// Throws InputError for an owner that is out of range, or a corner that is not finite.
void crop_and_resize(const Cropping& cropping, BoxSpan box);

}  // namespace lamina::kernels
