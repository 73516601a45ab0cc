#include "kernels/layout/grid_sample.h"

#include <cmath>

#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

using kernels::Filter;
using kernels::GridMethod;

class GridSample final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    constexpr std::array kFilters{Filter::linear, Filter::nearest, Filter::cubic, Filter::linear,
                                  Filter::cubic};
    method_ = {
        kFilters[choice_index(attributes, "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})],
        choice<GridMethod::Outside>(attributes, "padding_mode", {"zeros", "border", "reflection"}),
        attributes.get_flag("align_corners")};
    const Shape& input = node.shape(0);
    const int rank = node.rank(0);
    if (rank < 3)
      fail<ModelError>("the input needs a batch, a channel and a spatial axis, but is {}", shape_text(input));
    const Shape grid = node.shape(1, rank);
    node.require(equal(grid.back(), rank - 2), "a point needs one coordinate for each spatial axis");
    Shape shape{same_dim(node, input[0], grid[0], "the batch dims must agree"), input[1]};
    shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
    for (int axis = 2; axis < rank; ++axis) {
      node.require(logical_or(less(0, input[axis]), has_no_elements(shape)),
                   "an empty image cannot be sampled");
    }
    node.set_output(0, node.dtype(0), shape);
    for (const size_t index : {0, 1}) node.runs_only_on(node.dtype(index), {DType::float32});
    node.runs_only_if(rank - 2 <= kernels::kMaxGridAxes, "more than 3 spatial axes");
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.input(0)[0] = map.input(1)[0] = AxisUse::same(0);
    map.input(0)[1] = AxisUse::same(1);
    for (int axis = 2; axis < operands.outputs[0].rank(); ++axis)
      map.input(1)[axis - 1] = AxisUse::same(axis);
  }

  Layout layout(const Operands& /*operands*/) const override { return {.follows_input = true}; }

  Work work(const Operands& operands, BoxSpan box) const override {
    const double taps = method_.filter == Filter::nearest ? 1 : method_.filter == Filter::linear ? 2 : 4;
    const double terms = std::pow(taps, operands.outputs[0].rank() - 2) * static_cast<double>(volume(box));
    return {.flops = 2 * terms,
            .cycles = terms * (1 + 20 / static_cast<double>(std::max<int64_t>(box[1].size(), 1))),
            .splits = {{0}, {2}, {1}}};
  }

  void run(const Call& call) const override {
    kernels::grid_sample(call.inputs[0], call.inputs[1], call.outputs[0], call.box, method_);
  }

 private:
  GridMethod method_;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_grid_sample(Registry& registry) {
  registry.add<layout::GridSample>("GridSample", {2, 2});
}
