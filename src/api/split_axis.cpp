#include "plan/split_axis.h"

#include "api/internals.h"
#include "api/model.h"
#include "api/sizes.h"

namespace lamina {
namespace {

std::string why_all_is_needed(const compile::Program& program) {
  for (const compile::Stage& stage : program.stages) {
    if (stage.dynamic) return text("{} is planned only as it runs, on whole tensors", stage.dynamic->label);
    if (!stage.bindings.empty())
      return text("a size depends on data: {}", (*program.symbols)[stage.bindings[0].symbol].why);
  }
  return "a size depends on data";
}

AxisSplit split_of(const runtime::Executable& executable, std::vector<int64_t> symbols,
                   std::vector<runtime::OutputWish> wishes, size_t output, int axis, int64_t length) {
  const compile::Program& program = executable.program();
  if (!executable.follows_from_shapes()) return {{}, why_all_is_needed(program)};
  symbols.resize(program.symbols->size(), sym::Tape::kInvalid);
  const std::optional<std::vector<int64_t>> slots = executable.evaluate(0, symbols);
  if (!slots)
    return split_of(executable.with(runtime::Executable::kCautious), symbols, wishes, output, axis, length);

  const auto wishing = [&](Slice slice) -> const std::vector<runtime::OutputWish>& {
    wishes[output].region->at(axis) = slice;
    return wishes;
  };
  // Through a Reshape, only an axis with several indices can be followed.
  const auto requests = executable.requests_for(*slots, wishing({0, std::max<int64_t>(2, length / 2)}));
  const compile::Segment& segment = program.stages[0].segment;
  const plan::Flow flow = plan::make_flow(segment, {*slots, {}, requests});
  const plan::AxisTrace trace = plan::trace_axis(flow, output, axis);

  AxisSplit split;
  for (const auto& [port, source] : trace.sources)
    split.sources.emplace_back(program.signature.inputs[segment.inputs[port].where].name, source);
  // The trace loses some axes that do move, so the regions have the last word.
  const std::vector<Box> first = executable.input_regions(symbols, wishing({0, 1}));
  const bool reads_any = std::ranges::any_of(first, [](const Box& box) { return !is_empty(box); });
  if (trace.obstacle != nullptr && reads_any &&
      first == executable.input_regions(symbols, wishing({length - 1, length}))) {
    split.obstacle = text("{} needs the same input for a part as for the whole",
                          trace.obstacle->node != nullptr ? trace.obstacle->node->label : "a copy");
  }
  return split;
}

}  // namespace

AxisSplit Internals::axis_split(const Model& model, const std::string& output, int axis,
                                const DimValues& dims) {
  const compile::Program& program = model.impl_->executable.program();
  const api::Sizes sizes(program, dims);
  const report::Port port =
      api::output_ports(program, sizes.symbols(), model.impl_->wishes({{output, {}}})).at(0);
  if (!port.shape) return {{}, why_all_is_needed(program)};
  if (axis < 0 || axis >= std::ssize(*port.shape))
    fail<InputError>("output '{}' has rank {}, and so no axis {}", output, port.shape->size(), axis);
  if ((*port.shape)[axis] < 2 || is_empty(port.region)) return {};
  return split_of(model.impl_->executable, sizes.symbols(),
                  model.impl_->wishes({{output, std::vector<Slice>(axis + 1)}}),
                  model.impl_->output_index(output), axis, (*port.shape)[axis]);
}

}  // namespace lamina
