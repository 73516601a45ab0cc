// MaxPool, AveragePool and LpPool.

#include "kernels/math/pool.h"

#include "ops/math/checks.h"
#include "ops/math/families.h"
#include "ops/window.h"

namespace lamina::ops {
namespace {

using kernels::Pooling;

/// The params are the pads at the start and at the end of each spatial axis, in turn.
class Pool : public KernelOperator {
 public:
  explicit Pool(Pooling::Kind kind) : pooling_{kind} {}

  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    const DType dtype = node.dtype(0);
    if (pooling_.kind != Pooling::Kind::max || (dtype != DType::int8 && dtype != DType::uint8)) {
      check_domain(dtype, Domain::floats);
    }
    read_options(attributes);
    const size_t spatial = attributes.get_ints("kernel_shape").size();
    if (spatial == 0 || spatial + 2 > kMaxRank) {
      fail<ModelError>("'kernel_shape' must have an element for each spatial axis, but has {}", spatial);
    }
    node.runs_only_if(spatial <= kernels::kMaxPoolAxes, "a pool over more than 3 axes");
    const Dims taps = list_attribute(attributes, "kernel_shape", spatial, 1);
    const Dims strides = list_attribute(attributes, "strides", spatial, 1);
    const Dims dilations = list_attribute(attributes, "dilations", spatial, 1);
    const Placement placement(attributes, spatial, false);

    Shape shape = node.shape(0, static_cast<int>(spatial) + 2);
    for (size_t axis = 0; axis < spatial; ++axis) {
      const Placement::Axis placed =
          placement.forward(node, axis, shape[2 + axis], (taps[axis] - 1) * dilations[axis] + 1,
                            strides[axis], attributes.get_flag("ceil_mode"));
      shape[2 + axis] = placed.size;
      node.add_param(placed.pad);
      node.add_param(placed.end_pad);
      pooling_.axes.push_back({taps[axis], strides[axis], dilations[axis]});
    }
    node.set_output(1, DType::int64, shape);
    node.set_output(0, dtype, std::move(shape));
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    for (int axis = 0; axis < operands.outputs[0].rank(); ++axis) {
      if (operands.has_output(1)) map.output(1)[axis] = AxisUse::same(axis);
      map.input(0)[axis] = AxisUse::same(axis);
      if (axis < 2) continue;
      const Pooling::Axis& window = pooling_.axes[axis - 2];
      const int64_t pad = operands.params[2 * (axis - 2)];
      map.input(0)[axis] =
          AxisUse::window(axis, window.stride, -pad, (window.taps - 1) * window.dilation - pad);
    }
  }

  Layout layout(const Operands& /*operands*/) const override {
    return {.unit_inputs = {1}, .unit_output = 1};
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    auto flops = static_cast<double>(volume(box));
    for (const Pooling::Axis& window : pooling_.axes) flops *= static_cast<double>(window.taps);
    const bool is_vector = operands.outputs[0].dtype == DType::float32 && !operands.has_output(1);
    const auto channels = static_cast<double>(std::max<int64_t>(box[1].size(), 1));
    return {.flops = flops, .cycles = flops * ((is_vector ? 0.15 : 3) + 4 / channels)};
  }

  void run(const Call& call) const override {
    Pooling pooling = pooling_;
    for (size_t axis = 0; axis < pooling.axes.size(); ++axis) {
      pooling.axes[axis].pad = call.params[2 * axis];
      pooling.axes[axis].end_pad = call.params[2 * axis + 1];
    }
    pool(pooling, call.inputs[0], call.outputs[0], call.has_output(1) ? call.outputs[1] : View{}, call.box);
  }

 private:
  void read_options(const Attributes& attributes) {
    if (pooling_.kind == Pooling::Kind::average && attributes.get_flag("count_include_pad")) {
      pooling_.kind = Pooling::Kind::average_with_pads;
    }
    pooling_.column_major = attributes.get_flag("storage_order");
    pooling_.p = attributes.get_int("p", 2);
    if (pooling_.p < 1) fail<ModelError>("p is {}, but must be at least 1", pooling_.p);
  }

  Pooling pooling_;
};

}  // namespace

void register_pools(Registry& registry) {
  registry.add<Pool>("MaxPool", {1, 1, 2}, Pooling::Kind::max);
  registry.add<Pool>("AveragePool", {1, 1}, Pooling::Kind::average);
  registry.add<Pool>("LpPool", {1, 1}, Pooling::Kind::norm);
}

}  // namespace lamina::ops
