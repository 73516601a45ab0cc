// Pools, and the other operators that slide a window without a product.

#include <limits>

#include "ops/tensorflow/families.h"
#include "ops/tensorflow/images.h"

namespace lamina::ops::tensorflow {
namespace {

/// A window's taps become a node each, so there must not be too many.
constexpr int64_t kMaxTaps = 4096;

Attributes pool_attributes(const Attributes& given, const ImageFormat& format,
                           const std::vector<int64_t>& window, const std::vector<int64_t>& strides) {
  Attributes attributes = Sliding(given, format, strides).onnx_attributes();
  attributes.set("kernel_shape", format.spatial(window, "ksize"));
  return attributes;
}

/// `image` has its channels on axis 1.
ValueIds add_max_pool(Expander& x, ValueId image, Attributes attributes, size_t output_count) {
  const DType dtype = x.dtype(image);
  const bool widens = is_integer(dtype) && size_of(dtype) > 1;
  x.runs_only_if(!widens || size_of(dtype) < 8, "a pool of 64-bit integers");
  ValueIds results = x.add_node("MaxPool", {widens ? x.cast(image, DType::float64) : image},
                                std::move(attributes), output_count);
  results[0] = x.cast(results[0], dtype);
  return results;
}

ValueId max_over_channels(Expander& x, const ImageFormat& format, const std::vector<int64_t>& window,
                          const std::vector<int64_t>& strides) {
  const int axis = format.channel_axis();
  const int64_t run = window[axis];
  if (run < 1 || window != strides || std::count(window.begin(), window.end(), 1) != format.rank() - 1) {
    fail<ModelError>(
        "a pool over channels must cover no other axis, and its strides must equal its window, but 'ksize' "
        "is "
        "{} and 'strides' is {}",
        list_text(window), list_text(strides));
  }
  const ValueId image = x.with_rank(x.input(0), format.rank(), "input");
  Shape shape = x.shape(image);
  x.require(equal(mod(shape[axis], run), 0), "the window must divide the channels");
  shape[axis] = floor_div(shape[axis], run);
  shape.insert(shape.begin() + axis + 1, run);
  return x("ReduceMax", {x.reshape(image, shape), x.list({axis + 1})}, {{"keepdims", int64_t{0}}});
}

/// MaxPoolV2 has the window and the strides as inputs.
template <int kRank>
void max_pool(Expander& x) {
  const ImageFormat format(x.attributes(), kRank);
  const auto list = [&](size_t index, std::string_view name) {
    return x.input_count() > 1 ? x.constant_ints(x.input(index)) : x.attributes().get_ints(name);
  };
  const std::vector<int64_t> window = list(1, "ksize");
  const std::vector<int64_t> strides = list(2, "strides");
  if (window.size() == kRank && window[format.channel_axis()] != 1)
    return x.set_output(0, max_over_channels(x, format, window, strides));
  const Attributes attributes = pool_attributes(x.attributes(), format, window, strides);
  x.set_output(0, format.from_onnx(x, add_max_pool(x, format.to_onnx(x, x.input(0)), attributes, 1)[0]));
}

Attributes pool_attributes(const Attributes& given, const ImageFormat& format) {
  return pool_attributes(given, format, given.get_ints("ksize"), given.get_ints("strides"));
}

void max_pool_with_argmax(Expander& x) {
  const ImageFormat format(4, true);
  const ValueId image = format.to_onnx(x, x.input(0));
  const Shape shape = x.shape(image);
  const ValueIds results = add_max_pool(x, image, pool_attributes(x.attributes(), format), 2);
  x.set_output(0, format.from_onnx(x, results[0]));

  // ONNX counts positions in NCHW order.
  const Expr pixels = shape[2] * shape[3];
  const ValueId channels = x.integer(max(shape[1], 1));
  const ValueId plane_size = x.integer(max(pixels, 1));
  const ValueId plane = x("Div", {results[1], plane_size});
  ValueId pixel = x("Mod", {results[1], plane_size});
  if (x.attributes().get_flag("include_batch_in_index"))
    pixel = x("Add", {pixel, x("Mul", {x("Div", {plane, channels}), plane_size})});
  const ValueId index = x("Add", {x("Mul", {pixel, channels}), x("Mod", {plane, channels})});
  const bool is_narrow = x.attributes().get_int("Targmax", 0) == static_cast<int64_t>(DType::int32);
  x.set_output(1, format.from_onnx(x, x.cast(index, is_narrow ? DType::int32 : DType::int64)));
}

template <int kRank>
void average_pool(Expander& x) {
  const ImageFormat format(x.attributes(), kRank);
  const ValueId image = format.to_onnx(x, x.input(0));
  x.set_output(0, format.from_onnx(x, x("AveragePool", {image}, pool_attributes(x.attributes(), format))));
}

/// For each tap of a window in row-major order, a view of what it reads of a channels-last image.
ValueIds tap_views(Expander& x, ValueId image, const std::vector<int64_t>& window, ValueId padding) {
  const int spatial = static_cast<int>(window.size());
  const Attributes& attributes = x.attributes();
  const Sliding sliding(attributes, ImageFormat(spatial + 2, true), attributes.get_ints("strides"),
                        attributes.get_ints("rates"));
  if (checked_product(window) > kMaxTaps)
    fail<UnsupportedError>("its window is {}, but may have at most {} elements", list_text(window), kMaxTaps);
  const Shape shape = x.shape(image);
  Shape pads(2 * shape.size(), Expr(0));
  Shape counts;
  for (int axis = 0; axis < spatial; ++axis) {
    const Sliding::Axis placed = sliding.place(x, axis, shape[1 + axis], window[axis]);
    counts.push_back(placed.count);
    pads[1 + axis] = placed.pad;
    // With room for one more window, each tap's positions are one column of a [count, stride] grid.
    pads[shape.size() + 1 + axis] = placed.reach + (sliding.strides[axis] - 1) - placed.pad - shape[1 + axis];
  }
  ValueIds views{x("Pad", {image, x.list(pads), padding})};
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t stride = sliding.strides[axis];
    ValueIds finer;
    for (const ValueId view : views) {
      for (int64_t tap = 0; tap < window[axis]; ++tap) {
        const ValueId run = x.narrow(view, 1 + axis, tap * sliding.dilations[axis], counts[axis] * stride);
        finer.push_back(stride == 1 ? run
                                    : x("Slice", {run, x.list({0}), x.list({INT64_MAX}), x.list({1 + axis}),
                                                  x.list({stride})}));
      }
    }
    views = std::move(finer);
  }
  return views;
}

template <int kRank>
void extract_patches(Expander& x) {
  const ValueId image = x.with_rank(x.input(0), kRank, "images");
  const std::vector<int64_t> window =
      ImageFormat(kRank, true).spatial(x.attributes().get_ints("ksizes"), "ksizes");
  x.set_output(0, x("Concat", tap_views(x, image, window, kNoValue), {{"axis", int64_t{-1}}}));
}

void dilation(Expander& x) {
  const ValueId image = x.with_rank(x.input(0), 4, "input");
  const ValueId filter = x.with_rank(x.input(1), 3, "filter");
  const Shape shape = x.shape(filter);
  x.require(equal(shape[2], x.shape(image)[3]), "the input must have as many channels as the filter");
  const DType dtype = x.dtype(image);
  x.runs_only_if(is_float(dtype), "a dilation of integers");
  const ValueId lowest = x.number(dtype, is_float(dtype) ? -std::numeric_limits<double>::infinity() : 0);
  const ValueIds views = tap_views(x, image, {x.fixed(shape[0]), x.fixed(shape[1])}, lowest);
  const ValueId rows = x.reshape(filter, {std::ssize(views), shape[2]});
  // A window that holds only padding gives the lowest finite number.
  ValueId result = dtype == DType::float32 ? x.number(dtype, std::numeric_limits<float>::lowest()) : lowest;
  for (int64_t tap = 0; tap < std::ssize(views); ++tap)
    result = x("Max", {result, x("Add", {views[tap], x.narrow(rows, 0, tap, 1)})});
  x.set_output(0, result);
}

}  // namespace

void register_pools(Registry& registry) {
  const auto add = [&](std::string_view name, Arity arity, Expansion::Recipe recipe) {
    registry.add<Expansion>(name, arity, recipe);
  };
  add("tf.MaxPool", {1, 1}, max_pool<4>);
  add("tf.MaxPoolV2", {3, 3}, max_pool<4>);
  add("tf.MaxPool3D", {1, 1}, max_pool<5>);
  add("tf.MaxPoolWithArgmax", {1, 1, 2}, max_pool_with_argmax);
  add("tf.AvgPool", {1, 1}, average_pool<4>);
  add("tf.AvgPool3D", {1, 1}, average_pool<5>);
  add("tf.ExtractImagePatches", {1, 1}, extract_patches<4>);
  add("tf.ExtractVolumePatches", {1, 1}, extract_patches<5>);
  add("tf.Dilation2D", {2, 2}, dilation);
}

}  // namespace lamina::ops::tensorflow
