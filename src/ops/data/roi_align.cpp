#include <cmath>

#include "ops/data/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::data {
namespace {

/// Keeps a box far larger than any image from taking hours.
constexpr float kMaxSamplesPerBin = 1 << 26;

/// The two pixels around a sample, along one axis.
struct Taps {
  int64_t low = 0;  ///< Offsets, in elements.
  int64_t high = 0;
  float low_weight = 0;  ///< Both are 0 for a sample outside the image.
  float high_weight = 0;
};

/// Where one box's samples lie along one axis of the image.
struct Grid {
  float start;
  float bin_size;
  float samples;  ///< In each bin.
  int64_t size;
  int64_t stride;

  Taps taps(int64_t bin, int64_t sample) const {
    float at =
        start + static_cast<float>(bin) * bin_size + (static_cast<float>(sample) + 0.5F) * bin_size / samples;
    if (at < -1 || at > static_cast<float>(size)) return {};
    at = std::max(at, 0.0F);
    const auto low = static_cast<int64_t>(at);
    if (low >= size - 1) return {(size - 1) * stride, (size - 1) * stride, 1, 0};
    const float fraction = at - static_cast<float>(low);
    return {low * stride, (low + 1) * stride, 1 - fraction, fraction};
  }
};

class RoiAlign final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    takes_max_ = layout::choice_index(attributes, "mode", {"avg", "max"}) == 1;
    half_pixel_ = layout::choice_index(attributes, "coordinate_transformation_mode",
                                       {"half_pixel", "output_half_pixel"}) == 0;
    scale_ = attributes.get_float("spatial_scale", 1);
    samples_ = attributes.get_int("sampling_ratio", 0);
    const int64_t height = attributes.get_int("output_height", 1);
    const int64_t width = attributes.get_int("output_width", 1);
    if (samples_ < 0) fail<ModelError>("'sampling_ratio' must not be negative, but is {}", samples_);
    if (height < 1 || width < 1)
      fail<ModelError>("the output must be at least 1 by 1, not {} by {}", height, width);
    if (node.dtype(2) != DType::int64)
      fail<ModelError>("'batch_indices' must be int64, not {}", name_of(node.dtype(2)));

    const Shape image = node.shape(0, 4);
    const Shape boxes = node.shape(1, 2);
    node.require(equal(boxes[1], 4), "a box has 4 coordinates");
    const Expr count =
        layout::same_dim(node, boxes[0], node.shape(2, 1)[0], "each box needs one batch index");
    const Shape shape{count, image[1], height, width};
    for (const int axis : {2, 3}) {
      node.require(logical_or(less(0, image[axis]), layout::has_no_elements(shape)),
                   "an empty image cannot be sampled");
    }
    node.set_output(0, node.common_dtype(0, 2), shape);
    node.runs_only_on(node.dtype(0), {DType::float32});
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map.input(0)[1] = AxisUse::same(1);
    map.input(1)[0] = map.input(2)[0] = AxisUse::same(0);
  }

  /// With the channels innermost, each sample's weights serve a whole run of them.
  Layout layout(const Operands& /*operands*/) const override {
    return {.unit_inputs = {1}, .unit_output = 1};
  }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    const double side = samples_ > 0 ? static_cast<double>(samples_) : 2;
    const double terms = 4 * side * side * static_cast<double>(volume(box));
    return {.flops = 2 * terms, .cycles = terms, .splits = {{0}, {2}, {1, 16}}};
  }

  void run(const Call& call) const override {
    const View& image = call.inputs[0];
    const View& output = call.outputs[0];
    const Interval channels = call.box[1];
    for (int64_t box = call.box[0].begin; box < call.box[0].end; ++box) {
      const int64_t batch = call.inputs[2].data<int64_t>()[box * call.inputs[2].strides[0]];
      if (batch < 0 || batch >= image.shape[0])
        fail<InputError>("box {} has the batch index {}, but the batch size is {}", box, batch,
                         image.shape[0]);
      const Grid rows = grid(call, box, 2);
      const Grid columns = grid(call, box, 3);
      if (std::max(rows.samples, 1.0F) * std::max(columns.samples, 1.0F) > kMaxSamplesPerBin)
        fail<InputError>("box {} needs {} by {} samples a bin, which is too many", box, rows.samples,
                         columns.samples);
      const float* from = image.data<float>() + batch * image.strides[0] + channels.begin;
      float* to = output.data<float>() + box * output.strides[0] + channels.begin;
      for (int64_t y = call.box[2].begin; y < call.box[2].end; ++y) {
        for (int64_t x = call.box[3].begin; x < call.box[3].end; ++x) {
          float* bin = to + y * output.strides[2] + x * output.strides[3];
          pool_bin(from, rows, y, columns, x, {bin, static_cast<size_t>(channels.size())});
        }
      }
    }
  }

 private:
  Grid grid(const Call& call, int64_t box, int axis) const {
    const View& boxes = call.inputs[1];
    // A box is x1, y1, x2, y2.
    const float* first = boxes.data<float>() + box * boxes.strides[0] + (3 - axis) * boxes.strides[1];
    const float shift = half_pixel_ ? 0.5F : 0;
    const float start = first[0] * scale_ - shift;
    const float length = first[2 * boxes.strides[1]] * scale_ - shift - start;
    if (!std::isfinite(length)) fail<InputError>("box {} has a coordinate that is not finite", box);
    const float bin_size =
        (half_pixel_ ? length : std::max(length, 1.0F)) / static_cast<float>(call.outputs[0].shape[axis]);
    const float samples = samples_ > 0 ? static_cast<float>(samples_) : std::max(std::ceil(bin_size), 0.0F);
    return {start, bin_size, samples, call.inputs[0].shape[axis], call.inputs[0].strides[axis]};
  }

  void pool_bin(const float* image, const Grid& rows, int64_t y, const Grid& columns, int64_t x,
                std::span<float> bin) const {
    const float count = rows.samples * columns.samples;
    std::fill(bin.begin(), bin.end(), takes_max_ && count > 0 ? -INFINITY : 0);
    for (int64_t i = 0; i < static_cast<int64_t>(rows.samples); ++i) {
      const Taps row = rows.taps(y, i);
      for (int64_t j = 0; j < static_cast<int64_t>(columns.samples); ++j)
        add_sample(image, row, columns.taps(x, j), bin);
    }
    if (takes_max_ || count == 0) return;
    for (float& sum : bin) sum /= count;
  }

  /// The maximum is over the four weighted pixels, not their sum: so ONNX's reference defines it.
  void add_sample(const float* image, Taps row, Taps column, std::span<float> bin) const {
    const std::array pixels{image + row.low + column.low, image + row.low + column.high,
                            image + row.high + column.low, image + row.high + column.high};
    const std::array weights{row.low_weight * column.low_weight, row.low_weight * column.high_weight,
                             row.high_weight * column.low_weight, row.high_weight * column.high_weight};
    const auto term = [&](size_t corner, size_t channel) {
      return weights[corner] * pixels[corner][channel];
    };
    if (takes_max_) {
      for (size_t c = 0; c < bin.size(); ++c)
        bin[c] = std::max({bin[c], term(0, c), term(1, c), term(2, c), term(3, c)});
    } else {
      for (size_t c = 0; c < bin.size(); ++c) bin[c] += term(0, c) + term(1, c) + term(2, c) + term(3, c);
    }
  }

  bool takes_max_ = false;
  bool half_pixel_ = true;
  float scale_ = 1;
  int64_t samples_ = 0;  ///< Along each side of a bin. With 0, about one a pixel.
};

}  // namespace
}  // namespace lamina::ops::data

void lamina::ops::register_roi_align(Registry& registry) { registry.add<data::RoiAlign>("RoiAlign", {3, 3}); }
