#include "ops/layout/rules.h"
#include "ops/math/checks.h"
#include "ops/vision/families.h"

namespace lamina::ops {
namespace {

class AffineGrid final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const DType dtype = check_domain(node.dtype(0), Domain::floats);
    node.runs_only_on(dtype, {DType::float32});
    aligns_corners_ = node.attributes().get_flag("align_corners");
    const Shape theta = node.shape(0, 3);
    const Shape size = layout::list_input(node, 1, "size");
    const int64_t axes = std::ssize(size) - 2;
    if (axes != 2 && axes != 3)
      fail<ModelError>("'size' must have 4 or 5 entries, but is {}", shape_text(size));
    node.require(logical_and(equal(theta[1], axes), equal(theta[2], axes + 1)),
                 "a matrix must be 2x3 for an image, and 3x4 for a volume");
    Shape shape(1, layout::same_dim(node, theta[0], size[0], "the batch dims must agree"));
    shape.insert(shape.end(), size.begin() + 2, size.end());
    for (const Expr dim : shape) node.require(less_equal(0, dim), "a size must not be negative");
    shape.push_back(axes);
    node.set_output(0, dtype, shape);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.input(0)[0] = AxisUse::same(0);
    map.input(0)[1] = AxisUse::same(operands.outputs[0].rank() - 1);
  }

  void run(const Call& call) const override {
    const Interval parts = call.box.back();
    for (int64_t image = call.box[0].begin; image < call.box[0].end; ++image) {
      for (int64_t part = parts.begin; part < parts.end; ++part) {
        const View& theta = call.inputs[0];
        const View& grid = call.outputs[0];
        const float* row = theta.data<float>() + image * theta.strides[0] + part * theta.strides[1];
        const float shift = row[(theta.shape[2] - 1) * theta.strides[2]];
        fill(call, row, 1, shift, image * grid.strides[0] + part * grid.strides.back());
      }
    }
  }

 private:
  /// Adds the terms of the spatial axes from `axis` on to `sum`. A matrix's columns start with the last axis.
  void fill(const Call& call, const float* row, int axis, double sum, int64_t offset) const {
    const View& grid = call.outputs[0];
    const int64_t column = grid.rank() - 2 - axis;
    const auto last = static_cast<double>(grid.shape[axis] - 1);
    // Coordinates run from -1 to 1, and a lone pixel is in the middle.
    const double span = aligns_corners_ ? std::max(last, 1.0) : last + 1;
    const double slope = row[column * call.inputs[0].strides[2]] / span;
    for (int64_t i = call.box[axis].begin; i < call.box[axis].end; ++i) {
      const double value = sum + slope * (2 * static_cast<double>(i) - last);
      const int64_t at = offset + i * grid.strides[axis];
      if (column == 0) {
        grid.data<float>()[at] = static_cast<float>(value);
      } else {
        fill(call, row, axis + 1, value, at);
      }
    }
  }

  bool aligns_corners_ = false;
};

}  // namespace

void register_affine_grid(Registry& registry) { registry.add<AffineGrid>("AffineGrid", {2, 2}); }

}  // namespace lamina::ops
