#include "ops/window.h"

#include "ops/inference.h"

namespace lamina::ops {
namespace {

/// Keeps a kernel's index arithmetic far from overflow.
constexpr int64_t kLargestAttribute = INT32_MAX;

}  // namespace

Dims list_attribute(const Attributes& attributes, std::string_view name, size_t count, int64_t least) {
  const std::vector<int64_t> values = attributes.get_ints(name);
  if (values.empty()) return Dims(count, least);
  const auto is_valid = [&](int64_t value) { return value >= least && value <= kLargestAttribute; };
  if (values.size() != count || !std::all_of(values.begin(), values.end(), is_valid)) {
    fail<ModelError>("'{}' must have {} elements from {} to {}, but it is {}", name, count, least,
                     kLargestAttribute, list_text(values));
  }
  return {values.begin(), values.end()};
}

Placement::Placement(const Attributes& attributes, size_t rank, bool transposed)
    : auto_pad_(attributes.get_string("auto_pad", "NOTSET")),
      pads_(list_attribute(attributes, "pads", 2 * rank, 0)),
      least_size_(attributes.get_flag("__may_be_empty") ? 0 : 1) {
  if (auto_pad_.empty()) auto_pad_ = "NOTSET";
  if (auto_pad_ != "NOTSET" && auto_pad_ != "VALID" && !is_same()) {
    fail<ModelError>("'auto_pad' is '{}', but must be NOTSET, SAME_UPPER, SAME_LOWER or VALID", auto_pad_);
  }
  if (auto_pad_ != "NOTSET" && pads_ != Dims(2 * rank, 0)) {
    fail<ModelError>("'pads' is {}, but 'auto_pad' is {}, which excludes it", list_text(pads_), auto_pad_);
  }
  if (!transposed) return;
  output_padding_ = list_attribute(attributes, "output_padding", rank, 0);
  // Some exporters list the batch and the channels as well.
  const size_t given = attributes.get_ints("output_shape").size();
  if (given == 0) return;
  output_shape_ = list_attribute(attributes, "output_shape", given == rank + 2 ? given : rank, INT32_MIN);
  output_shape_.erase(output_shape_.begin(), output_shape_.end() - static_cast<int64_t>(rank));
}

Placement::Axis Placement::forward(Inference& node, size_t axis, Expr input, Expr extent, int64_t stride,
                                   bool ceil_mode) const {
  constexpr std::string_view kMustFit = "the window must fit into the padded input";
  if (is_same()) {
    node.require(less_equal(least_size_, input), kMustFit);
    const Expr size = sym::ceil_div(input, stride);
    const Expr total = sym::max((size - 1) * stride + extent - input, 0);
    return {size, first_share(total), total - first_share(total)};
  }
  Expr last_start = input + pads_[axis] + end_pad(axis) - extent;
  if (ceil_mode) last_start = sym::min(last_start + (stride - 1), input + (pads_[axis] - 1));
  node.require(less_equal((least_size_ - 1) * stride, last_start), kMustFit);
  return {sym::floor_div(last_start, stride) + 1, pads_[axis], end_pad(axis)};
}

Placement::Axis Placement::transposed(Inference& node, size_t axis, Expr input, Expr extent,
                                      int64_t stride) const {
  const Expr full = (input - 1) * stride + extent + output_padding_[axis];
  Axis result{full - pads_[axis] - end_pad(axis), pads_[axis]};
  if (!output_shape_.empty() || is_same()) {
    result.size = output_shape_.empty() ? input * stride : output_shape_[axis];
    result.pad = first_share(full - result.size);
  }
  node.require(less_equal(least_size_, input), "the input must not be empty along a spatial axis");
  node.require(less_equal(least_size_, result.size), "the output must not be empty along a spatial axis");
  return result;
}

Expr Placement::first_share(Expr total) const {
  return sym::floor_div(sym::max(total, 0) + (auto_pad_ == "SAME_UPPER" ? 0 : 1), 2);
}

}  // namespace lamina::ops
