// What an executable can tell of a call without running it.

#include <numeric>

#include "plan/regions.h"
#include "runtime/budget.h"
#include "runtime/executable.h"

namespace lamina::runtime {

using compile::Segment;
using compile::Stage;

void Executable::settle_shares(std::vector<int64_t> symbols, std::span<OutputWish> wishes) const {
  if (!follows_from_shapes() || wishes.empty() || wishes[0].share.world_size == 1) return;
  symbols.resize(program_.symbols->size(), sym::Tape::kInvalid);
  const std::optional<std::vector<int64_t>> slots = evaluate(0, symbols);
  if (!slots) return with(kCautious).settle_shares(symbols, wishes);

  const Segment& segment = program_.stages[0].segment;
  const plan::Share share = wishes[0].share;
  std::vector<plan::OutputRequest> requests(wishes.size());
  for (size_t port = 0; port < wishes.size(); ++port) {
    const OutputWish undivided{wishes[port].wanted, wishes[port].region};
    requests[port].region = wished_box(program_.outputs[port].name, undivided,
                                       port_shape(segment, segment.outputs[port], *slots));
    requests[port].wanted = undivided.wanted;
  }
  plan::take_best_share(segment, *slots, requests, share);
  for (size_t port = 0; port < wishes.size(); ++port) {
    const std::optional<Box>& region = requests[port].region;
    if (region && !region->empty()) wishes[port] = {true, slices_of(*region)};
  }
}

std::vector<Box> Executable::input_regions(std::vector<int64_t> symbols,
                                           std::span<const OutputWish> wishes) const {
  std::vector<Box> regions;
  for (const compile::InputSpec& input : program_.signature.inputs) {
    if (!input.declared.shape || input.declared.is_sequence || input.declared.is_optional) {
      fail<UnsupportedError>("input '{}' has no known shape, so it has no regions", input.name);
    }
    Box& box = regions.emplace_back();
    // When a size depends on data, any element may matter.
    for (const auto& [size, symbol] : input.axes)
      box.push_back({0, follows_from_shapes() ? 0 : symbol >= 0 ? symbols[symbol] : size});
  }
  if (!follows_from_shapes()) return regions;

  symbols.resize(program_.symbols->size(), sym::Tape::kInvalid);
  const std::optional<std::vector<int64_t>> slots = evaluate(0, symbols);
  if (!slots) return with(kCautious).input_regions(symbols, wishes);
  const Segment& segment = program_.stages[0].segment;
  const plan::Flow flow = plan::make_flow(segment, {*slots, {}, requests_for(*slots, wishes)});
  const plan::Boxes boxes = plan::needed_regions(flow);
  for (size_t port = 0; port < segment.inputs.size(); ++port) {
    if (boxes.has(flow.inputs[port])) regions[segment.inputs[port].where] = Box(boxes[flow.inputs[port]]);
  }
  return regions;
}

plan::Forecast Executable::forecast(std::vector<int64_t> symbols, std::span<const OutputWish> wishes) const {
  return or_frugally([&](const Executable& flavor) { return flavor.forecast_stages(symbols, wishes); });
}

plan::Forecast Executable::forecast_stages(std::vector<int64_t> symbols,
                                           std::span<const OutputWish> wishes) const {
  symbols.resize(program_.symbols->size(), sym::Tape::kInvalid);
  plan::Forecast result{&program_, symbols};
  std::vector<int64_t> held(program_.register_count);
  for (size_t index = 0; index < program_.stages.size(); ++index) {
    const Stage& stage = program_.stages[index];
    result.is_complete = result.is_complete && stage.symbols.empty() && !stage.dynamic;
    if (!stage.symbols.empty()) break;
    const std::optional<std::vector<int64_t>> slots = evaluate(index, symbols);
    if (!slots) return with(kCautious).forecast(symbols, wishes);
    for (const std::span<const Segment::Port> ports :
         {std::span(stage.segment.inputs), std::span(stage.segment.outputs)}) {
      for (const Segment::Port& port : ports) {
        if (is_working_memory(port.where, {}))
          held[port.where] =
              byte_size(stage.segment.values[port.value].dtype, port_shape(stage.segment, port, *slots));
      }
    }
    const int64_t total = std::accumulate(held.begin(), held.end(), int64_t{0}, checked_add);
    const std::vector<plan::OutputRequest> requests =
        requests_for(*slots, is_one_segment_ ? wishes : wishes.first(0));
    result.parts.push_back(
        {&stage, schedule_within_budget(stage.segment, {*slots, {}, requests}, engine_, {total}), total});
    for (const compile::Register where : stage.released) held[where] = 0;
  }
  return result;
}

}  // namespace lamina::runtime
