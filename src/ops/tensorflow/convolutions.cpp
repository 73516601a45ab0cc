// Convolutions, their transposes, and the fused forms that TensorFlow's optimisers write.

#include "ops/tensorflow/families.h"
#include "ops/tensorflow/images.h"

namespace lamina::ops::tensorflow {
namespace {

enum class Kind : std::uint8_t { dense, depthwise };

struct Filter {
  ValueId weights;  ///< [outputs, inputs of a group, taps...]
  int64_t groups;
};

/// From TensorFlow's [taps..., inputs, outputs], or [taps..., inputs, multiplier] if depthwise.
Filter read_filter(Expander& x, ValueId value, Kind kind, int rank, Expr channels) {
  value = x.with_rank(value, rank, "filter");
  Shape shape = x.shape(value);
  const Expr inputs = shape[rank - 2];
  int64_t groups = 1;
  if (kind == Kind::depthwise) {
    x.require(equal(channels, inputs), "the input must have as many channels as the filter expects");
    groups = x.fixed(channels.is_constant() ? channels : inputs);
    shape[rank - 2] = 1;
    shape[rank - 1] = shape[rank - 1] * groups;
    value = x.reshape(value, shape);
  } else if (!x.assume(equal(channels, inputs), "a convolution over unknown channels has one group")) {
    x.require(less_equal(1, inputs), "the filter must have input channels");
    x.require(logical_and(equal(mod(channels, inputs), 0), less_equal(inputs, channels)),
              "the input's channels must be a multiple of the filter's");
    groups = x.fixed(floor_div(channels, inputs));
  }
  std::vector<int64_t> order{rank - 1, rank - 2};
  for (int axis = 0; axis < rank - 2; ++axis) order.push_back(axis);
  return {x.transpose(value, std::move(order)), groups};
}

Sliding read_sliding(const Attributes& attributes, const ImageFormat& format) {
  return {attributes, format, attributes.get_ints("strides"), attributes.get_ints("dilations")};
}

/// The result has its channels on axis 1.
ValueId convolve(Expander& x, const ImageFormat& format, ValueId input, ValueId weights, Kind kind) {
  const ValueId image = format.to_onnx(x, input);
  const Filter filter = read_filter(x, weights, kind, format.rank(), x.shape(image)[1]);
  Attributes attributes = read_sliding(x.attributes(), format).onnx_attributes();
  attributes.set("group", filter.groups);
  return x("Conv", {image, filter.weights}, std::move(attributes));
}

/// There may be any number of batch axes.
void generic_convolution(Expander& x) {
  const ImageFormat format(x.attributes(), x.rank(x.input(1)));
  const Shape shape = x.shape(x.input(0));
  const int64_t batch_rank = x.attributes().get_int("batch_dims", 1);
  if (format.rank() < 3 || batch_rank < 0 || batch_rank != std::ssize(shape) - format.rank() + 1) {
    fail<ModelError>("an input of shape {} with {} batch axes does not fit a filter of shape {}",
                     shape_text(shape), batch_rank, shape_text(x.shape(x.input(1))));
  }
  Shape result(shape.begin(), shape.begin() + batch_rank);
  Shape flat(1, sym::product(result));
  flat.insert(flat.end(), shape.begin() + batch_rank, shape.end());
  const ValueId y =
      format.from_onnx(x, convolve(x, format, x.reshape(x.input(0), flat), x.input(1), Kind::dense));
  flat = x.shape(y);
  result.insert(result.end(), flat.begin() + 1, flat.end());
  x.set_output(0, x.reshape(y, result));
}

/// The batch, the channels and the spatial sizes of a transposed convolution's result.
Shape wanted_shape(Expander& x, const ImageFormat& format, Expr batch) {
  const ValueId list = x.with_rank(x.input(0), 1, "input_sizes");
  if (format.rank() == 4 && x.shape(list)[0] == 2) {
    const Shape sizes = size_list(x, list, 2, "input_sizes");
    return {batch, x.shape(x.with_rank(x.input(1), 4, "filter"))[2], sizes[0], sizes[1]};
  }
  const Shape sizes = size_list(x, list, format.rank(), "input_sizes");
  x.require(equal(sizes[0], batch), "the batch dims must agree");
  Shape shape{batch, sizes[format.channel_axis()]};
  for (int axis = 0; axis < format.spatial_rank(); ++axis) shape.push_back(sizes[format.spatial_axis(axis)]);
  return shape;
}

template <int kRank, Kind kKind>
void transposed_convolution(Expander& x) {
  const ImageFormat format(x.attributes(), kRank);
  const Sliding sliding = read_sliding(x.attributes(), format);
  const ValueId image = format.to_onnx(x, x.input(2), "out_backprop");
  const Shape given = x.shape(image);
  const Shape wanted = wanted_shape(x, format, given[0]);
  const Filter filter = read_filter(x, x.input(1), kKind, kRank, wanted[1]);

  // ONNX's pads are numbers. Where ours are not, the longest possible result is made, and cut afterwards.
  constexpr int kSpatial = kRank - 2;
  std::vector<int64_t> pads(size_t{2} * kSpatial, 0);
  std::vector<int64_t> extra(kSpatial, 0);
  Shape starts(kSpatial, Expr(0));
  for (int axis = 0; axis < kSpatial; ++axis) {
    const Expr size = wanted[2 + axis];
    x.require(less_equal(0, size), "a size must not be negative");
    const Sliding::Axis placed = sliding.place(x, axis, size, x.shape(filter.weights)[2 + axis]);
    const Expr excess = placed.reach - placed.pad - size;
    x.require(equal(placed.count, given[2 + axis]),
              "convolving an image of 'input_sizes' must give the shape of 'out_backprop'");
    if (placed.pad.is_constant() && excess.is_constant()) {
      pads[axis] = placed.pad.value();
      pads[kSpatial + axis] = std::max<int64_t>(excess.value(), 0);
      extra[axis] = std::max<int64_t>(-excess.value(), 0);
    } else {
      starts[axis] = placed.pad;
      extra[axis] = sliding.strides[axis] - 1;
    }
  }
  Attributes attributes = sliding.onnx_attributes();
  attributes.erase("auto_pad");
  attributes.set("pads", pads);
  attributes.set("output_padding", extra);
  attributes.set("group", filter.groups);
  ValueId y = x("ConvTranspose", {image, filter.weights}, std::move(attributes));
  for (int axis = 0; axis < kSpatial; ++axis) y = x.narrow(y, 2 + axis, starts[axis], wanted[2 + axis]);
  x.set_output(0, format.from_onnx(x, y));
}

ValueId activate(Expander& x, const std::string& name, ValueId y) {
  if (name == "Relu" || name == "Elu" || name == "Tanh" || name == "Sigmoid") return x(name, {y});
  if (name == "Relu6") return x("Clip", {y, x.number(x.dtype(y), 0), x.number(x.dtype(y), 6)});
  if (name == "LeakyRelu")
    return x(name, {y}, {{"alpha", x.attributes().get_float("leakyrelu_alpha", 0.2f)}});
  if (name == "GeluExact") return x("Gelu", {y});
  if (name == "GeluApproximate") return x("Gelu", {y}, {{"approximate", std::string("tanh")}});
  if (name == "_FusedHardSwish") return x("HardSwish", {y});
  if (name == "_MklSwish") return x("Mul", {y, x("Sigmoid", {y})});
  fail<UnsupportedError>("Lamina does not know the fused operator '{}'", name);
}

/// Applies `fused_ops`, whose operands follow the product's two. `y` has its channels on axis 1.
ValueId apply_fused(Expander& x, const ImageFormat& format, ValueId y) {
  Shape column(static_cast<size_t>(format.rank() - 1), Expr(1));
  column[0] = x.shape(y)[1];
  size_t next = 2;
  for (const std::string& name : x.attributes().get_strings("fused_ops")) {
    if (name == "BiasAdd") {
      y = x("Add", {y, x.reshape(with_shape(x, x.input(next++), {column[0]}, "bias"), column)});
    } else if (name == "Add") {
      y = x("Add", {y, format.to_onnx(x, x.input(next++), "addend")});
    } else if (name == "FusedBatchNorm") {
      ValueIds inputs{y};
      while (inputs.size() < 5) inputs.push_back(x.input(next++));
      y = x("BatchNormalization", inputs, {{"epsilon", x.attributes().get_float("epsilon", 1e-4f)}});
    } else {
      y = activate(x, name, y);
    }
  }
  if (next != x.input_count())
    fail<ModelError>("it has {} inputs, but its 'fused_ops' call for {}", x.input_count(), next);
  return format.from_onnx(x, y);
}

/// A plain convolution is one with no `fused_ops`.
template <int kRank, Kind kKind>
void convolution(Expander& x) {
  const ImageFormat format(x.attributes(), kRank);
  if (x.attributes().get_string("filter_format", "HWIO") != "HWIO")
    fail<UnsupportedError>("'filter_format' must be HWIO");
  x.set_output(0, apply_fused(x, format, convolve(x, format, x.input(0), x.input(1), kKind)));
}

void fused_matmul(Expander& x) {
  const auto factor = [&](size_t index, const std::string& name) {
    const ValueId matrix = x.with_rank(x.input(index), 2, name);
    return x.attributes().get_flag("transpose_" + name) ? x.transpose(matrix, {1, 0}) : matrix;
  };
  x.set_output(0, apply_fused(x, ImageFormat(2, true), x("MatMul", {factor(0, "a"), factor(1, "b")})));
}

/// The last two inputs are the pads and the filter. With four inputs, the second is a size to resize to.
void mirrored_convolution(Expander& x) {
  const size_t last = x.input_count() - 1;
  ValueId image = x.input(0);
  if (last == 3)
    image =
        resize_image(x, image, x.input(1), "linear", x.attributes().get_flag("resize_align_corners"), false);
  const ValueId padded =
      x("tf.MirrorPad", {image, x.input(last - 1)}, {{"mode", x.attributes().get_string("mode", "")}});
  const ImageFormat format(4, true);
  x.set_output(0, format.from_onnx(x, convolve(x, format, padded, x.input(last), Kind::dense)));
}

}  // namespace

void register_convolutions(Registry& registry) {
  const auto add = [&](std::string_view name, Arity arity, Expansion::Recipe recipe) {
    registry.add<Expansion>(name, arity, recipe);
  };
  add("tf.Conv", {2, 2}, generic_convolution);
  add("tf.Conv2D", {2, 2}, convolution<4, Kind::dense>);
  add("tf.Conv3D", {2, 2}, convolution<5, Kind::dense>);
  add("tf.DepthwiseConv2dNative", {2, 2}, convolution<4, Kind::depthwise>);
  add("tf.Conv2DBackpropInput", {3, 3}, transposed_convolution<4, Kind::dense>);
  add("tf.Conv3DBackpropInputV2", {3, 3}, transposed_convolution<5, Kind::dense>);
  add("tf.DepthwiseConv2dNativeBackpropInput", {3, 3}, transposed_convolution<4, Kind::depthwise>);
  add("tf._FusedConv2D", {2, 7}, convolution<4, Kind::dense>);
  add("tf._FusedConv3D", {2, 7}, convolution<5, Kind::dense>);
  add("tf._FusedDepthwiseConv2dNative", {2, 7}, convolution<4, Kind::depthwise>);
  add("tf._FusedMatMul", {2, 7}, fused_matmul);
  add("tf.FusedPadConv2D", {3, 3}, mirrored_convolution);
  add("tf.FusedResizeAndPadConv2D", {4, 4}, mirrored_convolution);
}

}  // namespace lamina::ops::tensorflow
