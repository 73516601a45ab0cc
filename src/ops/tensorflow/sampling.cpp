// CropAndResize and ScaleAndTranslate, whose positions depend on data.

#include "kernels/vision/crops.h"
#include "kernels/vision/scaling.h"
#include "ops/layout/rules.h"
#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {
namespace {

Shape image_shape(Inference& node) {
  Shape shape = node.shape(0, 4);
  node.runs_only_on(node.dtype(0), {DType::float32});
  for (const int axis : {1, 2}) node.require(less_equal(1, shape[axis]), "an empty image cannot be sampled");
  return shape;
}

Shape new_sizes(Inference& node, size_t index) {
  Shape sizes = layout::list_input(node, index, "size", 2);
  for (const Expr side : sizes) node.require(less_equal(1, side), "the new size must be positive");
  return sizes;
}

/// CropAndResize of float32 images.
class Crops final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    nearest_ = layout::choice_index(node.attributes(), "method", {"bilinear", "nearest"}) == 1;
    outside_ = node.attributes().get_float("extrapolation_value", 0);
    if (node.dtype(1) != DType::float32 || node.dtype(2) != DType::int32) {
      fail<ModelError>("the boxes must be float32 and their indices int32, not {} and {}",
                       name_of(node.dtype(1)), name_of(node.dtype(2)));
    }
    const Shape images = image_shape(node);
    const Shape boxes = node.shape(1, 2);
    node.require(equal(boxes[1], 4), "a box has 4 coordinates");
    const Expr count =
        layout::same_dim(node, boxes[0], node.shape(2, 1)[0], "each box needs one image index");
    const Shape sizes = new_sizes(node, 3);
    node.set_output(0, DType::float32, {count, sizes[0], sizes[1], images[3]});
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map.input(0)[3] = AxisUse::same(3);
    map.input(1)[0] = map.input(2)[0] = AxisUse::same(0);
  }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    const auto elements = static_cast<double>(volume(box));
    return {.flops = nearest_ ? 0 : 9 * elements, .cycles = 5 * elements, .splits = {{0}, {1}}};
  }

  void run(const Call& call) const override {
    kernels::crop_and_resize(
        {call.inputs[0], call.inputs[1], call.inputs[2], call.outputs[0], nearest_, outside_}, call.box);
  }

 private:
  bool nearest_ = false;
  float outside_ = 0;
};

/// ScaleAndTranslate of float32 images, along the one `axis`.
class ScaleAxis final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    scaling_ = {layout::choice<kernels::Scaling::Shape>(attributes, "kernel_type",
                                                        {"lanczos3", "lanczos1", "lanczos5", "gaussian",
                                                         "box", "triangle", "keyscubic", "mitchellcubic"}),
                attributes.get_flag("antialias", true), attributes.get_int("axis") == 1 ? 1 : 2};
    if (node.common_dtype(2, 4) != DType::float32)
      fail<ModelError>("the scale and the translation must be float32");
    for (const size_t index : {2, 3})
      node.require(equal(node.shape(index, 1)[0], 2), "a scale or a translation has 2 elements");
    Shape shape = image_shape(node);
    shape[scaling_.axis] = new_sizes(node, 1)[scaling_.axis - 1];
    node.set_output(0, DType::float32, shape);
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    layout::map_same_axes(map, 0);
    map.input(0)[scaling_.axis] = {};
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const int64_t size = operands.inputs[0].shape[scaling_.axis];
    const int64_t taps = 6 * std::max<int64_t>(size / operands.outputs[0].shape[scaling_.axis], 1);
    const double terms = static_cast<double>(volume(box)) * static_cast<double>(taps);
    return {2 * terms, terms, kernels::scaling_scratch_bytes(size), {{scaling_.axis}, {0}}};
  }

  void run(const Call& call) const override {
    kernels::Scaling scaling = scaling_;
    const auto element = [&](const View& pair) {
      return pair.data<float>()[(scaling.axis - 1) * pair.strides[0]];
    };
    scaling.scale = element(call.inputs[2]);
    scaling.translation = element(call.inputs[3]);
    kernels::scale_axis(scaling, call.inputs[0], call.outputs[0], call.box, call.scratch);
  }

 private:
  kernels::Scaling scaling_;
};

ValueId float_images(Expander& x) { return x.cast(x.with_rank(x.input(0), 4, "images"), DType::float32); }

void crop_and_resize(Expander& x) {
  x.set_output(0, x("lamina.Crops", {float_images(x), x.input(1), x.input(2), x.input(3)}, x.attributes()));
}

void scale_and_translate(Expander& x) {
  ValueId images = float_images(x);
  Attributes attributes = x.attributes();
  for (const int64_t axis : {1, 2}) {
    attributes.set("axis", axis);
    images = x("lamina.ScaleAxis", {images, x.input(1), x.input(2), x.input(3)}, attributes);
  }
  x.set_output(0, images);
}

}  // namespace

void register_sampling(Registry& registry) {
  registry.add<Crops>("lamina.Crops", {4, 4});
  registry.add<ScaleAxis>("lamina.ScaleAxis", {4, 4});
  registry.add<Expansion>("tf.CropAndResize", {4, 4}, crop_and_resize);
  registry.add<Expansion>("tf.ScaleAndTranslate", {4, 4}, scale_and_translate);
}

}  // namespace lamina::ops::tensorflow
