// Conv and ConvTranspose, with or without an epilogue.

#include "kernels/dense/convolution.h"

#include "kernels/dense/strip.h"
#include "kernels/dense/winograd.h"
#include "ops/dense/epilogue.h"
#include "ops/dense/families.h"
#include "ops/inference.h"
#include "ops/window.h"
#include "symbolic/tape.h"

namespace lamina::ops {
namespace {

/// A guess at the shape of a batch of images, for choices that are made at load. Each free size is taken to
/// be that of one ordinary picture, or the nearest in its range, and the dims' formulas tell what is left of
/// it.
Dims typical_shape(const sym::Context& context, const Shape& shape) {
  constexpr int64_t kPictureSide = 256;
  constexpr int64_t kLargeEnough = 4096;
  Dims dims;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t usual = axis == 0 ? 1 : kPictureSide;
    std::vector<int64_t> symbols(static_cast<size_t>(sym::latest_symbol(shape[axis]) + 1));
    for (const sym::SymbolId symbol : sym::symbols_of(shape[axis])) {
      const sym::Range range = sym::range_of(context.symbol(symbol));
      symbols[symbol] = std::max(range.min, std::min(usual, range.max));
    }
    sym::Tape tape;
    const sym::Tape::Slot slot = tape.add(shape[axis]);
    std::vector<int64_t> slots(tape.slot_count());
    tape.evaluate(symbols, slots);
    dims.push_back(slots[slot] < 1 ? usual : axis == 1 ? slots[slot] : std::min(slots[slot], kLargeEnough));
  }
  return dims;
}

/// The params are the pads at the start of each spatial axis.
class Convolution final : public KernelOperator {
 public:
  Convolution(bool transposed, bool fused) : transposed_(transposed), epilogue_(fused) {}

  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, node.input_count());
    node.runs_only_on(dtype, {DType::float32});
    const int rank = node.rank(node.input(1).shape ? 1 : 0);
    if (rank < 3) fail<ModelError>("the input and the filter need at least 3 axes, but one has {}", rank);
    node.runs_only_if(rank <= 5, "a convolution over more than 3 axes");
    const Shape x = node.shape(0, rank);
    const Shape filter = node.shape(1, rank);

    const Attributes& attributes = node.attributes();
    const size_t spatial = x.size() - 2;
    kernel_ = kernels::Convolution({transposed_, attributes.get_int("group", 1),
                                    list_attribute(attributes, "strides", spatial, 1),
                                    list_attribute(attributes, "dilations", spatial, 1)});
    const Placement placement(attributes, spatial, transposed_);
    const Dims declared = list_attribute(attributes, "kernel_shape", spatial, 1);
    Shape shape{x[0], infer_channels(node, x, filter)};
    for (size_t axis = 0; axis < spatial; ++axis) {
      Expr taps = filter[2 + axis];
      if (!attributes.get_ints("kernel_shape").empty()) {
        node.require(equal(taps, declared[axis]), "the filter's shape must agree with 'kernel_shape'");
        taps = declared[axis];
      }
      node.require(less_equal(1, taps), "the filter must not be empty along a spatial axis");
      const Expr extent = (taps - 1) * form().dilations[axis] + 1;
      const int64_t stride = form().strides[axis];
      const Placement::Axis placed = transposed_
                                         ? placement.transposed(node, axis, x[2 + axis], extent, stride)
                                         : placement.forward(node, axis, x[2 + axis], extent, stride);
      shape.push_back(placed.size);
      node.add_param(placed.pad);
    }
    epilogue_.infer(node, shape, 1);
    if (spatial == 2 && filter[2] == 3 && filter[3] == 3) {
      typical_shape_ = typical_shape(node.surroundings().context(), shape);
    }
    node.set_output(0, dtype, std::move(shape));
  }

  Packed choose_packing(const Packing& packing) override {
    const Tensor& filter = packing.constants[1];
    if (!filter) return {};
    packed_shape_ = Dims(filter.shape().begin(), filter.shape().end());
    if (!packing.deterministic && !typical_shape_.empty()) {
      if (const auto best = kernels::Winograd::choose(form(), packed_shape_, typical_shape_))
        winograd_.emplace(*best);
    }
    return {.inputs = 1U << 1,
            .bytes = winograd_ ? winograd_->packed_bytes() : kernel_.choose_packing(packed_shape_)};
  }

  void pack(const Packing& packing) override {
    if (winograd_) {
      winograd_->pack(view_of(packing.constants[1]), packing.parallel_for);
    } else if (is_packed()) {
      kernel_.pack(view_of(packing.constants[1]), packing.parallel_for);
    }
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    const DimSpan filter = filter_view(operands).shape;
    const int64_t group_inputs = operands.inputs[0].shape[1] / form().groups;
    AxisUse channels;
    if (kernel_.is_depthwise(filter)) {
      channels = AxisUse::same(1);
    } else if (form().groups > 1 && group_inputs > 0) {
      channels = AxisUse::window(1, 1, 0, 0, group_outputs(operands), group_inputs);
    }
    map.input(0)[0] = AxisUse::same(0);
    map.input(0)[1] = channels;
    for (int axis = 2; axis < operands.outputs[0].rank(); ++axis) {
      const int64_t reach = (filter[axis] - 1) * form().dilations[axis - 2];
      const int64_t stride = form().strides[axis - 2];
      const int64_t pad = operands.params[axis - 2];
      if (reach == 0 && stride == 1 && pad == 0 &&
          operands.inputs[0].shape[axis] == operands.outputs[0].shape[axis]) {
        map.input(0)[axis] = AxisUse::same(axis);
      } else if (transposed_) {
        map.input(0)[axis] = AxisUse::window(axis, 1, pad - reach + stride - 1, pad, stride);
      } else {
        map.input(0)[axis] = AxisUse::window(axis, stride, -pad, reach - pad);
      }
    }
    if (!is_packed()) {
      map.input(1)[0] = transposed_ ? channels : AxisUse::same(1);
      if (transposed_ && form().groups == 1) map.input(1)[1] = AxisUse::same(1);
    }
    epilogue_.map_axes(operands, map);
  }

  Layout layout(const Operands& /*operands*/) const override {
    Layout layout = epilogue_.layout();
    layout.unit_inputs[0] = 1;
    layout.unaligned = 1U << 1;
    return layout;
  }

  Work work(const Operands& operands, BoxSpan box) const override {
    const kernels::Convolution::Operands shapes{operands.inputs[0], filter_view(operands),
                                                operands.outputs[0], operands.params};
    const kernels::Convolution::Cost cost = winograd_ ? winograd_->cost(box) : kernel_.cost(shapes, box);
    Work work{cost.flops, cost.cycles, cost.scratch_bytes};
    epilogue_.add_work(operands, box, work);
    if (winograd_) {
      add_winograd_splits(box, work);
      return work;
    }

    // Cut the larger of the image and the filter: every thread reads all of the other. Groups share nothing,
    // but they interleave in memory, and the neighbouring layers are cut by pixels.
    double image = static_cast<double>(box[0].size());
    double filter = static_cast<double>(std::min(box[1].size(), group_outputs(operands)));
    work.splits.push_back({0});
    for (int axis = 2; axis < shapes.y.rank(); ++axis) {
      const int64_t stride = form().strides[axis - 2];
      const auto size = static_cast<double>(box[axis].size());
      image *= transposed_ ? size / static_cast<double>(stride) : size * static_cast<double>(stride);
      filter *= static_cast<double>(shapes.filter.shape[axis]);
      work.splits.push_back(
          {axis, (transposed_ ? stride : 1) * (axis + 1 == shapes.y.rank() ? kernels::kTileRows : 1)});
    }
    const bool by_panels = form().groups == 1 || kernel_.is_depthwise(shapes.filter.shape);
    work.splits.insert(filter > image ? work.splits.begin() : work.splits.end(),
                       {1, by_panels ? kernels::kPanel : std::max<int64_t>(group_outputs(operands), 1)});
    return work;
  }

  void run(const Call& call) const override {
    const kernels::Convolution::Operands operands{call.inputs[0],
                                                  filter_view(call),
                                                  call.outputs[0],
                                                  call.params,
                                                  EpilogueRule::residual(call),
                                                  epilogue_.epilogue(call)};
    if (winograd_) return winograd_->run(operands, call.box, call.scratch);
    kernel_.run(operands, call.box, call.scratch);
  }

 private:
  Expr infer_channels(Inference& node, const Shape& x, const Shape& filter) const {
    const int64_t groups = form().groups;
    if (groups < 1) fail<ModelError>("'group' must be at least 1, but it is {}", groups);
    node.require(equal(x[1], transposed_ ? filter[0] : filter[1] * groups),
                 "the input must have as many channels as the filter expects");
    node.require(equal(sym::mod(filter[0], groups), 0),
                 "the filter's first dim must be a multiple of 'group'");
    return transposed_ ? filter[1] * groups : filter[0];
  }

  void add_winograd_splits(BoxSpan box, Work& work) const {
    const kernels::Winograd::Form& form = winograd_->form();
    work.splits = {{0}, {2, form.grain(0)}, {3, form.grain(1)}};
    // Patches start at the corner of a piece, so cutting a box that is off the grain may add a line of them.
    const auto waste = [&](int axis) {
      return box[axis].begin % form.grain(axis - 2) == 0 ? 0 : 1 / static_cast<double>(box[axis].size());
    };
    if (waste(2) > std::max(waste(3), 0.01)) std::swap(work.splits[1], work.splits[2]);
    // Threads that share the channels each transform all windows; the others each read the whole filter.
    const bool filter_is_larger = box[1].size() > form.patches(box);
    work.splits.insert(filter_is_larger ? work.splits.begin() : work.splits.end(), {1, kernels::kPanel});
  }

  const kernels::Convolution::Form& form() const { return kernel_.form(); }
  bool is_packed() const { return !packed_shape_.empty(); }
  int64_t group_outputs(const Operands& operands) const {
    return operands.outputs[0].shape[1] / form().groups;
  }
  View filter_view(const Operands& operands) const {
    return is_packed() ? View{.shape = packed_shape_} : operands.inputs[1];
  }

  bool transposed_;
  EpilogueRule epilogue_;
  kernels::Convolution kernel_;
  std::optional<kernels::Winograd> winograd_;  ///< If set, it runs in place of `kernel_`.
  Dims typical_shape_;                         ///< Of the output, if the filter is 3x3.
  Dims packed_shape_;
};

}  // namespace

void register_convolutions(Registry& registry) {
  registry.add<Convolution>("Conv", {2, 3}, false, false);
  registry.add<Convolution>("ConvTranspose", {2, 3}, true, false);
  registry.add<Convolution>("lamina.FusedConv", {2, 5}, false, true);
  registry.add<Convolution>("lamina.FusedConvTranspose", {2, 5}, true, true);
}

}  // namespace lamina::ops
