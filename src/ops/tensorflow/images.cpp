#include "ops/tensorflow/images.h"

#include <numeric>

namespace lamina::ops::tensorflow {
namespace {

std::vector<int64_t> explicit_pads(const Attributes& attributes, const ImageFormat& format) {
  const std::vector<int64_t> given = attributes.get_ints("explicit_paddings");
  const auto is_valid = [](int64_t pad) { return pad >= 0 && pad <= INT32_MAX; };
  const auto is_padded = [&](int64_t axis) { return given[2 * axis] != 0 || given[2 * axis + 1] != 0; };
  if (std::ssize(given) != int64_t{2} * format.rank() || !std::all_of(given.begin(), given.end(), is_valid) ||
      is_padded(0) || is_padded(format.channel_axis())) {
    fail<ModelError>(
        "'explicit_paddings' is {}, but needs two pads of at least 0 for each of {} axes, and zeros for the "
        "batch and the channels",
        list_text(given), format.rank());
  }
  std::vector<int64_t> pads;
  for (const int64_t end : {0, 1}) {
    for (int axis = 0; axis < format.spatial_rank(); ++axis)
      pads.push_back(given[int64_t{2} * format.spatial_axis(axis) + end]);
  }
  return pads;
}

}  // namespace

ImageFormat::ImageFormat(const Attributes& attributes, int rank) : rank_(rank) {
  const std::string name = attributes.get_string("data_format", "NHWC");
  channels_last_ = name == "NHWC" || name == "NDHWC" || name == "CHANNELS_LAST";
  if (!channels_last_ && name != "NCHW" && name != "NCDHW" && name != "CHANNELS_FIRST")
    fail<UnsupportedError>("'data_format' is '{}', but must be NHWC, NCHW, NDHWC or NCDHW", name);
}

ValueId ImageFormat::to_onnx(Expander& x, ValueId image, std::string_view name) const {
  std::vector<int64_t> order{0, channel_axis()};
  for (int axis = 0; axis < spatial_rank(); ++axis) order.push_back(spatial_axis(axis));
  return x.transpose(x.with_rank(image, rank_, name), std::move(order));
}

ValueId ImageFormat::from_onnx(Expander& x, ValueId image) const {
  std::vector<int64_t> order(static_cast<size_t>(rank_));
  std::iota(order.begin(), order.end(), 0);
  if (channels_last_) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return x.transpose(image, std::move(order));
}

std::vector<int64_t> ImageFormat::spatial(const std::vector<int64_t>& values, std::string_view name) const {
  const auto is_valid = [](int64_t value) { return value >= 1 && value <= INT32_MAX; };
  if (std::ssize(values) != rank_ || !std::all_of(values.begin(), values.end(), is_valid) || values[0] != 1 ||
      values[channel_axis()] != 1) {
    fail<ModelError>("'{}' is {}, but must be {} positive numbers, with 1 for the batch and the channels",
                     name, list_text(values), rank_);
  }
  const auto first = values.begin() + spatial_axis(0);
  return {first, first + spatial_rank()};
}

Sliding::Sliding(const Attributes& attributes, const ImageFormat& format,
                 const std::vector<int64_t>& all_strides, const std::vector<int64_t>& all_dilations)
    : strides(format.spatial(all_strides, "strides")),
      dilations(all_dilations.empty() ? std::vector<int64_t>(strides.size(), 1)
                                      : format.spatial(all_dilations, "dilations")),
      pads(2 * strides.size(), 0) {
  const std::string padding = attributes.get_string("padding", "");
  same = padding == "SAME";
  if (padding == "EXPLICIT") {
    pads = explicit_pads(attributes, format);
  } else if (!same && padding != "VALID") {
    fail<ModelError>("'padding' is '{}', but must be SAME, VALID or EXPLICIT", padding);
  }
}

Sliding::Axis Sliding::place(Expander& x, int axis, Expr size, Expr taps) const {
  x.require(less_equal(1, taps), "the window must not be empty");
  const int64_t stride = strides[axis];
  const Expr extent = (taps - 1) * dilations[axis] + 1;
  const Expr room =
      same ? size + (stride - 1) : size + pads[axis] + pads[strides.size() + axis] - extent + stride;
  x.require(less_equal(0, room), "the window must fit into the padded input");
  const Expr count = floor_div(room, stride);
  const Expr reach = (count - 1) * stride + extent;
  return {count, same ? floor_div(max(reach - size, 0), 2) : pads[axis], reach};
}

Attributes Sliding::onnx_attributes() const {
  return {{"strides", strides},
          {"dilations", dilations},
          {"pads", pads},
          {"auto_pad", std::string(same ? "SAME_UPPER" : "NOTSET")},
          {"__may_be_empty", int64_t{1}}};
}

Shape size_list(Expander& x, ValueId value, size_t length, std::string_view name) {
  const std::vector<Expr> sizes = x.ints(x.with_rank(value, 1, name));
  if (sizes.size() != length)
    fail<ModelError>("'{}' must have {} elements, but has {}", name, length, sizes.size());
  return {sizes.begin(), sizes.end()};
}

ValueId with_shape(Expander& x, ValueId value, const Shape& shape, std::string_view name) {
  value = x.with_rank(value, static_cast<int>(shape.size()), name);
  const Shape actual = x.shape(value);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    x.require(equal(actual[axis], shape[axis]), text("the shape of '{}' must fit the other inputs", name));
  return value;
}

}  // namespace lamina::ops::tensorflow
