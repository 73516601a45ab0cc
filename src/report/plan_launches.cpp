#include "report/plan_launches.h"

#include <array>

namespace lamina::report {
namespace {

using compile::Segment;

enum Kind : std::uint8_t { kFixed, kPerShape, kFromData };
constexpr std::array<const char*, 3> kKindNames = {"fixed", "per_shape", "from_data"};

/// A tape's values, of which those that need an unknown symbol are invalid.
class KnownSlots {
 public:
  KnownSlots(const sym::Tape& tape, DimSpan symbols) : slots_(tape.slot_count()) {
    tape.evaluate(symbols, slots_);
  }

  bool decide(const Segment& segment, const Segment::Node& node) const {
    const auto is_shaped = [&](ValueId id) { return id == kNoValue || has_all(segment.values[id].dims); };
    return has_all(node.params) && std::all_of(node.inputs.begin(), node.inputs.end(), is_shaped) &&
           std::all_of(node.outputs.begin(), node.outputs.end(), is_shaped);
  }

 private:
  bool has_all(std::span<const compile::Slot> slots) const {
    return std::all_of(slots.begin(), slots.end(),
                       [&](compile::Slot slot) { return slots_[slot] != sym::Tape::kInvalid; });
  }

  std::vector<int64_t> slots_;
};

}  // namespace

Json launch_kinds(const compile::Program& program, DimSpan sizes) {
  std::vector<int64_t> fixed;
  fixed.reserve(program.input_ranges.size());
  for (const sym::Range range : program.input_ranges)
    fixed.push_back(range.min == range.max ? range.min : sym::Tape::kInvalid);

  // The parts into which a node was lowered share its label, and are listed as one.
  std::vector<std::pair<std::string_view, Kind>> kinds;
  const auto add = [&](std::string_view label, Kind kind) {
    if (kinds.empty() || kinds.back().first != label) kinds.emplace_back(label, kind);
    kinds.back().second = std::max(kinds.back().second, kind);
  };
  for (const compile::Stage& stage : program.stages) {
    const KnownSlots at_load(stage.tape, fixed);
    const KnownSlots at_call(stage.tape, sizes.first(fixed.size()));
    for (const Segment::Node& node : stage.segment.nodes) {
      const bool needs_data = !stage.symbols.empty() && !at_call.decide(stage.segment, node);
      add(node.label, at_load.decide(stage.segment, node) ? kFixed : needs_data ? kFromData : kPerShape);
    }
    if (stage.dynamic) add(stage.dynamic->label, kFromData);
  }
  Json nodes = Json::array();
  for (const auto& [label, kind] : kinds) nodes.push_back({{"node", label}, {"launch", kKindNames[kind]}});
  return nodes;
}

}  // namespace lamina::report
