// Batch normalisation and LRN.

#include "ops/tensorflow/families.h"
#include "ops/tensorflow/images.h"

namespace lamina::ops::tensorflow {
namespace {

/// The outputs are the result, the running mean and variance, the mean and variance that were used, and in
/// V3 a placeholder for the gradient's workspace.
void fused_batch_norm(Expander& x) {
  const Attributes& attributes = x.attributes();
  const bool is_volume = attributes.get_string("data_format", "NHWC").size() == 5;
  const ImageFormat format(attributes, is_volume ? 5 : 4);
  const ValueId image = format.to_onnx(x, x.input(0), "x");
  const ValueId scale = x.with_rank(x.input(1), 1, "scale");
  const DType dtype = x.dtype(scale);
  const Attributes::Entry epsilon{"epsilon", attributes.get_float("epsilon", 1e-4f)};
  x.set_output(5, x.number(dtype, 0));
  if (!attributes.get_flag("is_training", true)) {
    const ValueId y = x("BatchNormalization", {image, scale, x.input(2), x.input(3), x.input(4)}, {epsilon});
    x.set_output(0, format.from_onnx(x, y));
    for (size_t index = 1; index < 5; ++index) x.set_output(index, x.input(index % 2 == 1 ? 3 : 4));
    return;
  }

  Shape shape = x.shape(image);
  const Shape channels(1, shape[1]);
  const ValueId zeros = x.expand(x.number(dtype, 0), channels);
  const ValueIds results = x.add_node("BatchNormalization", {image, scale, x.input(2), zeros, zeros},
                                      {epsilon, {"training_mode", int64_t{1}}, {"momentum", 0.0f}}, 3);
  shape[1] = 1;
  const Expr count = sym::product(shape);
  const ValueId bessel =
      x("Div", {x.cast(x.integer(count), dtype), x.cast(x.integer(max(count - 1, 1)), dtype)});
  const float factor = attributes.get_float("exponential_avg_factor", 1);
  const auto running = [&](ValueId latest, size_t earlier, std::string_view name) {
    if (factor == 1) return latest;
    const ValueId kept =
        x("Mul", {with_shape(x, x.input(earlier), channels, name), x.number(dtype, 1 - factor)});
    return x("Add", {kept, x("Mul", {latest, x.number(dtype, factor)})});
  };
  x.set_output(0, format.from_onnx(x, results[0]));
  x.set_output(1, running(results[1], 3, "mean"));
  x.set_output(2, running(x("Mul", {results[2], bessel}), 4, "variance"));
  x.set_output(3, results[1]);
  x.set_output(4, results[2]);
}

void global_batch_norm(Expander& x) {
  const ImageFormat format(4, true);
  const ValueId image = format.to_onnx(x, x.input(0), "t");
  const ValueId scale = x.attributes().get_flag("scale_after_normalization")
                            ? x.input(4)
                            : x.expand(x.number(x.dtype(image), 1), {x.shape(image)[1]});
  const ValueId y = x("BatchNormalization", {image, scale, x.input(3), x.input(1), x.input(2)},
                      {{"epsilon", x.attributes().get_float("variance_epsilon", 0)}});
  x.set_output(0, format.from_onnx(x, y));
}

void local_response_norm(Expander& x) {
  const Attributes& attributes = x.attributes();
  const int64_t radius = attributes.get_int("depth_radius", 5);
  if (radius < 0 || radius > INT32_MAX / 2)
    fail<ModelError>("'depth_radius' is {}, but must be from 0 to {}", radius, INT32_MAX / 2);
  const int64_t size = 2 * radius + 1;
  const ImageFormat format(4, true);
  // ONNX scales the mean of the squares, and TensorFlow their sum.
  const ValueId y = x("LRN", {format.to_onnx(x, x.input(0))},
                      {{"size", size},
                       {"alpha", attributes.get_float("alpha", 1) * static_cast<float>(size)},
                       {"beta", attributes.get_float("beta", 0.5f)},
                       {"bias", attributes.get_float("bias", 1)}});
  x.set_output(0, format.from_onnx(x, y));
}

}  // namespace

void register_norms(Registry& registry) {
  registry.add<Expansion>("tf.FusedBatchNorm", {5, 5, 5}, fused_batch_norm);
  registry.add<Expansion>("tf.FusedBatchNormV2", {5, 5, 5}, fused_batch_norm);
  registry.add<Expansion>("tf.FusedBatchNormV3", {5, 5, 6}, fused_batch_norm);
  registry.add<Expansion>("tf.BatchNormWithGlobalNormalization", {5, 5}, global_batch_norm);
  registry.add<Expansion>("tf.LRN", {1, 1}, local_response_norm);
}

}  // namespace lamina::ops::tensorflow
