#include <cmath>

#include "ops/inference.h"
#include "ops/vision/families.h"
#include "ops/window.h"

namespace lamina::ops {
namespace {

class MaxRoiPool final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, 2);
    node.runs_only_on(dtype, {DType::float32});
    if (!node.attributes().has("pooled_shape")) fail<ModelError>("attribute 'pooled_shape' is missing");
    const Dims pooled = list_attribute(node.attributes(), "pooled_shape", 2, 1);
    scale_ = node.attributes().get_float("spatial_scale", 1);
    const Shape image = node.shape(0, 4);
    const Shape regions = node.shape(1, 2);
    node.require(equal(regions[1], 5), "a region is a batch index and four coordinates");
    node.set_output(0, dtype, {regions[0], image[1], pooled[0], pooled[1]});
  }

  void map_axes(const Operands& /*operands*/, AxisMap& map) const override {
    map.input(0)[1] = AxisUse::same(1);
    map.input(1)[0] = AxisUse::same(0);
  }

  Layout layout(const Operands& /*operands*/) const override {
    return {.unit_inputs = {1}, .unit_output = 1};
  }

  Work work(const Operands& /*operands*/, BoxSpan box) const override {
    return {.cycles = 8 * static_cast<double>(volume(box)), .splits = {{0}, {2}}};
  }

  void run(const Call& call) const override {
    const View& image = call.inputs[0];
    const View& output = call.outputs[0];
    const Interval channels = call.box[1];
    for (int64_t region = call.box[0].begin; region < call.box[0].end; ++region) {
      const float batch = entry(call, region, 0);
      if (!(batch >= 0 && batch < static_cast<double>(image.shape[0])))
        fail<InputError>("region {} is of image {}, but there are {} images", region, batch, image.shape[0]);
      const int64_t from = static_cast<int64_t>(batch) * image.strides[0] + channels.begin;
      for (int64_t y = call.box[2].begin; y < call.box[2].end; ++y) {
        const Interval rows = bin(call, region, 2, y);
        for (int64_t x = call.box[3].begin; x < call.box[3].end; ++x) {
          const int64_t to =
              region * output.strides[0] + channels.begin + y * output.strides[2] + x * output.strides[3];
          pool(image, from, rows, bin(call, region, 3, x), output.data<float>() + to, channels.size());
        }
      }
    }
  }

 private:
  static float entry(const Call& call, int64_t region, int64_t index) {
    const View& regions = call.inputs[1];
    return regions.data<float>()[region * regions.strides[0] + index * regions.strides[1]];
  }

  /// The pixels of one bin along an axis. A region includes both of its corners.
  Interval bin(const Call& call, int64_t region, int axis, int64_t index) const {
    const auto corner = [&](int64_t first) {
      const float coordinate = entry(call, region, first + 3 - axis);
      if (!(std::abs(coordinate * scale_) < 0x1p40f))
        fail<InputError>("region {} has the coordinate {}, which is out of range", region, coordinate);
      return std::llround(coordinate * scale_);
    };
    const int64_t start = corner(1);
    const float size = static_cast<float>(std::max<int64_t>(corner(3) - start + 1, 1)) /
                       static_cast<float>(call.outputs[0].shape[axis]);
    return intersect({start + static_cast<int64_t>(static_cast<float>(index) * size),
                      start + static_cast<int64_t>(std::ceil(static_cast<float>(index + 1) * size))},
                     {0, call.inputs[0].shape[axis]});
  }

  static void pool(const View& image, int64_t from, Interval rows, Interval columns, float* to,
                   int64_t count) {
    std::fill_n(to, count, rows.empty() || columns.empty() ? 0 : -INFINITY);
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const float* pixel = image.data<float>() + (from + y * image.strides[2] + x * image.strides[3]);
        for (int64_t i = 0; i < count; ++i) to[i] = pixel[i] > to[i] ? pixel[i] : to[i];
      }
    }
  }

  float scale_ = 1;
};

}  // namespace

void register_roi_pool(Registry& registry) { registry.add<MaxRoiPool>("MaxRoiPool", {2, 2}); }

}  // namespace lamina::ops
