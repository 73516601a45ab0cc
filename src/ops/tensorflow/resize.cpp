#include "ops/tensorflow/families.h"
#include "ops/tensorflow/images.h"

namespace lamina::ops::tensorflow {
namespace {

void resize(Expander& x, const std::string& mode) {
  x.set_output(0, resize_image(x, x.input(0), x.input(1), mode, x.attributes().get_flag("align_corners"),
                               x.attributes().get_flag("half_pixel_centers")));
}

}  // namespace

ValueId resize_image(Expander& x, ValueId image, ValueId size, const std::string& mode, bool align_corners,
                     bool half_pixel_centers) {
  if (align_corners && half_pixel_centers)
    fail<ModelError>("'align_corners' and 'half_pixel_centers' exclude each other");
  const bool is_nearest = mode == "nearest";
  const ImageFormat format(4, true);
  image = format.to_onnx(x, is_nearest ? image : x.cast(image, DType::float32), "images");
  const Shape sizes = size_list(x, size, 2, "size");
  for (const Expr side : sizes) x.require(less_equal(1, side), "the new size must be positive");
  const std::string alignment = align_corners         ? "align_corners"
                                : !half_pixel_centers ? "asymmetric"
                                : is_nearest          ? "tf_half_pixel_for_nn"
                                                      : "half_pixel";
  const ValueId resized = x("Resize", {image, kNoValue, kNoValue, x.list(sizes)},
                            {{"axes", std::vector<int64_t>{2, 3}},
                             {"mode", mode == "area" ? "linear" : mode},
                             {"coordinate_transformation_mode", alignment},
                             {"nearest_mode", std::string(align_corners ? "round_prefer_ceil" : "floor")},
                             {"cubic_coeff_a", half_pixel_centers ? -0.5f : -0.75f},
                             {"exclude_outside", int64_t{mode == "cubic" && half_pixel_centers}},
                             {"__area", int64_t{mode == "area"}},
                             {"__tensorflow", int64_t{1}}});
  return format.from_onnx(x, resized);
}

void register_resize(Registry& registry) {
  const auto add = [&](std::string_view name, Expansion::Recipe recipe) {
    registry.add<Expansion>(name, {2, 2}, recipe);
  };
  add("tf.ResizeNearestNeighbor", [](Expander& x) { resize(x, "nearest"); });
  add("tf.ResizeBilinear", [](Expander& x) { resize(x, "linear"); });
  add("tf.ResizeBicubic", [](Expander& x) { resize(x, "cubic"); });
  add("tf.ResizeArea", [](Expander& x) { resize(x, "area"); });
}

}  // namespace lamina::ops::tensorflow
