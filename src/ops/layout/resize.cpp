#include "kernels/layout/resize.h"

#include <cmath>

#include "kernels/copy.h"
#include "ops/layout/families.h"
#include "ops/layout/rules.h"
#include "ops/math/float_values.h"

namespace lamina::ops::layout {
namespace {

using kernels::Alignment;
using kernels::Filter;
using kernels::Sampler;

enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };

kernels::ResizeMethod read_method(const Attributes& attributes) {
  return {choice<Filter>(attributes, "mode", {"nearest", "linear", "cubic"}),
          choice<kernels::Rounding>(attributes, "nearest_mode",
                                    {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          choice<Alignment>(attributes, "coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                             "tf_half_pixel_for_nn", "align_corners", "asymmetric", "tf_crop_and_resize"}),
          attributes.get_flag("antialias"),
          attributes.get_flag("exclude_outside"),
          attributes.get_float("cubic_coeff_a", -0.75f),
          false,
          attributes.get_flag("__tensorflow"),
          attributes.get_flag("__area")};
}

/// An empty tensor stands for an absent input.
bool is_given(const Inference& node, size_t index) {
  if (!node.has_input(index)) return false;
  const Expr empty = has_no_elements(node.shape(index));
  return empty.is_constant() ? refuted(empty) : checked_product(node.static_shape(index)) != 0;
}

void check_floats(const Inference& node, size_t index, std::string_view name, size_t length) {
  if (!is_float(node.dtype(index)) || node.static_shape(index) != Dims(1, static_cast<int64_t>(length))) {
    fail<ModelError>("'{}' must be a list of {} floats, not {} {}", name, length, name_of(node.dtype(index)),
                     shape_text(node.shape(index)));
  }
}

/// With the importer's attribute `__whole_length`, corners are aligned to the rounded output size.
///
/// With an aspect ratio to keep, the params are the numerator and the denominator of the common scale.
class Resize final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    method_ = read_method(node.attributes());
    const DType dtype = node.dtype(0);
    const Shape& input = node.shape(0);
    axes_ = axes_attribute(node, node.rank(0));
    Shape shape = input;
    try {
      if (is_given(node, 2) == is_given(node, 3))
        fail<ModelError>("it needs exactly one of 'scales' and 'sizes'");
      read_crop(node);
      if (is_given(node, 2)) {
        apply_scales(node, shape);
      } else {
        apply_sizes(node, shape);
      }
    } catch (const Blocked&) {
      if (!node.output(0).shape) node.set_unknown_dims(0, dtype, node.rank(0));
      throw;
    }
    node.consume(2);
    node.consume(3);
    node.set_output(0, dtype, shape);
    node.runs_only_if(method_.filter == Filter::nearest || kernels::can_interpolate(dtype),
                      text("interpolation of {}", name_of(dtype)));
    extrapolation_ = scalar(dtype, node.attributes().get_float("extrapolation_value", 0));
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map_same_axes(map, 0);
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Sampler along = sampler(operands, i, crop_);
      if (along.is_identity()) continue;
      map.input(0)[axes_[i]] = along.crop_begin <= along.crop_end ? AxisUse::custom(axes_[i]) : AxisUse{};
    }
  }

  Interval custom_range(const Operands& operands, size_t /*input*/, int axis, Interval range) const override {
    return sampler(operands, std::find(axes_.begin(), axes_.end(), axis) - axes_.begin(), crop_)
        .sources(range);
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  Work work(const Operands& operands, BoxSpan box) const override {
    const Samplers all = samplers(operands, crop_);
    double taps = 1;
    for (const Sampler& along : all) taps *= static_cast<double>(along.taps());
    const auto elements = static_cast<double>(volume(box));
    return {.flops = taps > 1 ? 2 * taps * elements : 0,
            .cycles = 0.4 * taps * elements,
            .scratch_bytes = kernels::resize_scratch_bytes(all, box)};
  }

  void run(const Call& call) const override {
    const Samplers all = samplers(call, call.has_input(1) ? crop_from(call.inputs[1]) : crop_);
    Box inside(call.box);
    for (size_t axis = 0; axis < inside.size(); ++axis) inside[axis] = all[axis].inside(inside[axis]);
    kernels::fill_around(extrapolation_.data(), call.outputs[0], call.box, inside);
    if (!is_empty(inside)) kernels::resize(call.inputs[0], call.outputs[0], inside, all, call.scratch);
  }

 private:
  using Samplers = SmallVector<Sampler>;
  /// Where the crop begins along each of `axes_`, then where it ends. Empty for no crop.
  using Crop = SmallVector<float, 12>;

  void read_crop(Inference& node) {
    if (method_.alignment != Alignment::crop || !is_given(node, 1)) return node.consume(1);
    check_floats(node, 1, "roi", 2 * axes_.size());
    if (node.input(1).constant || node.dtype(1) != DType::float32) {
      for (const double end : to_doubles(node.constant(1))) crop_.push_back(static_cast<float>(end));
    } else {
      crop_.assign(2 * axes_.size(), NAN);  // Until it runs: each axis is resized, and read whole.
    }
  }

  static Crop crop_from(const View& roi) {
    Crop crop;
    for (int64_t i = 0; i < roi.shape[0]; ++i) crop.push_back(roi.data<float>()[i * roi.strides[0]]);
    return crop;
  }

  void apply_scales(Inference& node, Shape& shape) {
    check_floats(node, 2, "scales", axes_.size());
    const std::vector<double> given = to_doubles(node.constant(2));
    method_.has_fractional_length = !node.attributes().get_flag("__whole_length");
    bool has_formulas = true;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const auto scale = static_cast<float>(given[i]);
      if (!(scale > 0) || std::isinf(scale)) fail<ModelError>("a scale is {}, but must be positive", scale);
      scales_.push_back(scale);
      if (scale == 1) continue;
      const Expr dim = shape[axes_[i]];
      const std::optional<Expr> scaled = floor_of_product(node, dim, scale);
      if (!scaled && dim.is_constant()) throw Overflow();
      has_formulas &= scaled.has_value();
      shape[axes_[i]] =
          scaled ? *scaled : node.surroundings().new_size("no formula gives its float32 rounding");
    }
    if (has_formulas) return;
    node.set_output(0, node.dtype(0), shape);
    throw Blocked{0, Blocked::Need::dims};
  }

  void apply_sizes(Inference& node, Shape& shape) {
    aspect_ = choice<Aspect>(node.attributes(), "keep_aspect_ratio_policy",
                             {"stretch", "not_larger", "not_smaller"});
    Shape sizes = list_input(node, 3, "sizes", axes_.size());
    for (size_t i = 0; i < axes_.size(); ++i) {
      node.require(less_equal(0, sizes[i]), "a size must not be negative");
      const Expr stays_empty = aspect_ == Aspect::stretch ? equal(sizes[i], 0) : Expr(0);
      node.require(logical_or(less(0, shape[axes_[i]]), stays_empty), "an empty axis cannot be resized");
    }
    if (aspect_ != Aspect::stretch) keep_aspect(node, shape, sizes);
    for (size_t i = 0; i < axes_.size(); ++i) shape[axes_[i]] = sizes[i];
  }

  void keep_aspect(Inference& node, const Shape& input, Shape& sizes) const {
    Expr above = sizes[0];
    Expr below = input[axes_[0]];
    for (size_t i = 1; i < axes_.size(); ++i) {
      const Expr excess = sizes[i] * below - above * input[axes_[i]];
      const Expr decides = aspect_ == Aspect::not_larger ? less(excess, 0) : less(0, excess);
      above = select(decides, sizes[i], above);
      below = select(decides, input[axes_[i]], below);
    }
    node.add_param(above);
    node.add_param(below);
    for (size_t i = 0; i < axes_.size(); ++i)
      sizes[i] = floor_div(2 * above * input[axes_[i]] + below, 2 * below);
  }

  /// For the axis `axes_[i]`.
  Sampler sampler(const Operands& operands, size_t i, const Crop& crop) const {
    const int64_t in = operands.inputs[0].shape[axes_[i]];
    const int64_t out = operands.outputs[0].shape[axes_[i]];
    const auto ratio = [](int64_t a, int64_t b) { return static_cast<float>(a) / static_cast<float>(b); };
    const float scale = !scales_.empty()             ? scales_[i]
                        : aspect_ == Aspect::stretch ? ratio(out, in)
                                                     : ratio(operands.params[0], operands.params[1]);
    if (crop.empty()) return {method_, in, out, scale};
    return {method_, in, out, scale, crop[i], crop[axes_.size() + i]};
  }

  Samplers samplers(const Operands& operands, const Crop& crop) const {
    Samplers all;
    for (const int64_t size : operands.inputs[0].shape) all.push_back({method_, size, size});
    for (size_t i = 0; i < axes_.size(); ++i) all[axes_[i]] = sampler(operands, i, crop);
    return all;
  }

  kernels::ResizeMethod method_;
  Axes axes_;
  SmallVector<float> scales_;  ///< Empty when sizes are given.
  Aspect aspect_ = Aspect::stretch;
  Crop crop_;
  Tensor extrapolation_;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_resize(Registry& registry) { registry.add<layout::Resize>("Resize", {1, 4}); }
