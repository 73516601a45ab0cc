#include "report/plan.h"

#include "base/tensor.h"
#include "report/plan_launches.h"
#include "report/plan_segments.h"
#include "report/plan_tensors.h"
#include "report/plan_text.h"

namespace lamina::report {
namespace {

using plan::Forecast;
using plan::Inventory;
using Role = Inventory::Role;

bool is_result(const compile::Program& program, compile::Register where) {
  return std::any_of(program.outputs.begin(), program.outputs.end(),
                     [&](const compile::Program::Output& output) { return output.where == where; });
}

/// Returns the names under which the items of the arena are listed.
std::vector<std::string> add_part(const compile::Program& program, const Forecast::Part& part,
                                  const Inventory& inventory, TensorList& tensors) {
  const std::vector<plan::FlowTensor>& flow = part.schedule.sequence->flow.tensors;
  std::vector<std::string> keys(inventory.items.size());
  for (size_t id = 0; id < inventory.items.size(); ++id) {
    const Inventory::Item& item = inventory.items[id];
    if (item.role == Role::arena) {
      keys[id] = tensors.add_item(inventory, item, "arena");
    } else if (item.role == Role::output &&
               !is_result(program, part.stage->segment.outputs[flow[id].port].where)) {
      tensors.add_item(inventory, item, "held");
    }
  }
  tensors.add_conversions(inventory);
  return keys;
}

Json steps_of(const plan::Sequence& sequence) {
  Json steps = Json::array();
  for (plan::Position position = 0; position < sequence.size(); ++position) {
    const compile::Segment::Node* node = sequence.task(position).node;
    steps.push_back(node != nullptr ? node->label : "copy");
  }
  return steps;
}

/// Follows what rounding and padding add to the tensors that are held between stages.
class HeldBytes {
 public:
  explicit HeldBytes(const compile::Program& program) : program_(program) {}

  /// Takes the parts in order.
  int64_t during(const Forecast::Part& part, const Inventory& inventory) {
    const compile::Segment& segment = part.stage->segment;
    const plan::Flow& flow = part.schedule.sequence->flow;
    const auto note = [&](compile::Register where, plan::TensorId id) {
      if (id == plan::kNone || where < std::ssize(program_.signature.inputs) || is_result(program_, where))
        return;
      const Inventory::Item& item = inventory.items[id];
      added_[where] = item.bytes - byte_size(item.dtype, item.room);
    };
    for (size_t port = 0; port < segment.inputs.size(); ++port)
      note(segment.inputs[port].where, flow.inputs[port]);
    for (size_t port = 0; port < segment.outputs.size(); ++port)
      note(segment.outputs[port].where, flow.outputs[port].tensor);
    int64_t total = part.held_bytes;
    for (const auto& entry : added_) total = checked_add(total, entry.second);
    for (const compile::Register where : part.stage->released) added_.erase(where);
    return total;
  }

 private:
  const compile::Program& program_;
  std::map<compile::Register, int64_t> added_;
};

int64_t bytes_of(const Inventory& inventory, Role role) {
  int64_t total = 0;
  for (const Inventory::Item& item : inventory.items) {
    if (item.role == role) total = checked_add(total, item.bytes);
  }
  return total;
}

Json nodes_of(const plan::Sequence& sequence, const plan::Group& group) {
  Json nodes = Json::array();
  const compile::Segment::Node* previous = nullptr;
  for (plan::Position position = group.begin; position < group.end; ++position) {
    const compile::Segment::Node* node = sequence.task(position).node;
    if (node != nullptr && node != previous) nodes.push_back(node->label);
    previous = node;
  }
  return nodes;
}

/// Inner groups are described as they are in the first tile of the one around them.
void add_groups(const plan::Sequence& sequence, const plan::Group& parent, const plan::Boxes& around,
                size_t segment, Json& groups) {
  for (const plan::Group& group : parent.children) {
    const std::optional<Box> range = plan::driver_range(sequence, group, around);
    if (!range) continue;
    Box tile = *range;
    Json loops = Json::array();
    int64_t tiles = 1;
    for (const plan::Loop& loop : group.loops) {
      const int64_t count = ceil_div(tile[loop.axis].size(), loop.step);
      tile[loop.axis].end = std::min(tile[loop.axis].end, tile[loop.axis].begin + loop.step);
      loops.push_back({{"axis", loop.axis}, {"step", loop.step}, {"count", count}});
      tiles = checked_mul(tiles, count);
    }
    Json children = Json::array();
    if (!group.children.empty()) {
      plan::Boxes inside(sequence.flow);
      plan::propagate_tile(sequence, group, around, tile, *range, inside);
      add_groups(sequence, group, inside, segment, children);
    }
    const std::string* driver = sequence.flow.tensors[group.driver].name;
    groups.push_back({{"nodes", nodes_of(sequence, group)},
                      {"segment", segment},
                      {"first", group.begin},
                      {"last", group.end - 1},
                      {"tensor", driver != nullptr ? *driver : ""},
                      {"tile", to_vector(extents(tile))},
                      {"tiles", tiles},
                      {"loops", std::move(loops)},
                      {"slides", group.slides},
                      {"reduces", group.reduces},
                      {"children", std::move(children)}});
  }
}

Json dims_of(const Forecast& forecast) {
  Json dims = Json::object();
  const compile::Symbols& symbols = *forecast.program->symbols;
  for (sym::SymbolId id = 0; id < symbols.input_count(); ++id) dims[symbols.name(id)] = forecast.symbols[id];
  return dims;
}

Json largest_json(const Largest& largest) {
  const Json limit = largest.limit == Largest::Limit::none
                         ? Json()
                         : Json(largest.limit == Largest::Limit::budget ? "budget" : "model");
  return {{"dim", largest.dim}, {"size", largest.size}, {"limited_by", limit}};
}

}  // namespace

Report plan_report(const PlannedCall& call) {
  const Forecast& forecast = call.forecast;
  const compile::Program& program = *forecast.program;
  const plan::Target& target = call.sizing.target;
  TensorList tensors(call.sizing);
  const int64_t input_bytes = tensors.add_ports(call.inputs, "input", nullptr);
  const int64_t output_bytes =
      tensors.add_ports(call.outputs, "output", call.source ? &*call.source : nullptr);
  HeldBytes held(program);
  Json groups = Json::array();
  Json segments = Json::array();
  int64_t working_bytes = 0;
  int64_t live_bytes = 0;
  int64_t launches = 0;
  double flops = 0;
  double cycles = 0;
  double untiled_cycles = 0;
  for (const Forecast::Part& part : forecast.parts) {
    const plan::Schedule& schedule = part.schedule;
    const plan::Storage& storage = schedule.storage;
    Inventory inventory = plan::schedule_inventory(schedule, target);
    plan::store_on_target(inventory, call.sizing);
    const int64_t held_bytes = held.during(part, inventory);
    working_bytes = std::max(working_bytes, checked_add(inventory.arena_bytes, held_bytes));
    live_bytes = std::max(live_bytes, inventory.peak_bytes + held_bytes);
    launches += storage.launch_count;
    flops += storage.flops;
    cycles += storage.cycles;
    untiled_cycles += storage.cycles / schedule.slowdown;
    const std::vector<std::string> keys = add_part(program, part, inventory, tensors);
    add_groups(*schedule.sequence, schedule.root, schedule.sequence->needed, segments.size(), groups);
    segments.push_back(segment_json(inventory, keys, steps_of(*schedule.sequence), held_bytes));
  }

  Json document = {{"target", target.name},
                   {"dims", dims_of(forecast)},
                   {"upper_bound", false},
                   {"memory_budget", call.budget ? Json(*call.budget) : Json()},
                   {"working_bytes", working_bytes},
                   {"peak_live_bytes", live_bytes},
                   {"weight_bytes", target.has_formats() ? bytes_of(call.source.value(), Role::weight)
                                                         : program.weight_bytes},
                   {"input_bytes", input_bytes},
                   {"output_bytes", output_bytes},
                   {"flops", flops < 0x1p63 ? Json(static_cast<int64_t>(flops)) : Json(flops)},
                   {"launches", launches},
                   {"slowdown", untiled_cycles > 0 ? cycles / untiled_cycles : 1.0},
                   {"complete", forecast.is_complete}};
  if (call.largest) document["largest"] = largest_json(*call.largest);
  document["groups"] = std::move(groups);
  document["segments"] = std::move(segments);
  document["nodes"] = launch_kinds(program, forecast.symbols);
  std::move(tensors).move_to(document);
  return {dump(document), plan_summary(document)};
}

Report plan_report(const PlannedRanges& plan) {
  const compile::Program& program = plan.program;
  const Inventory& source = plan.source;
  Json dims = Json::object();
  std::vector<int64_t> largest;
  for (sym::SymbolId id = 0; id < std::ssize(plan.ranges); ++id) {
    const auto [min, max] = plan.ranges[id];
    dims[program.symbols->name(id)] = min == max ? Json(min) : Json({min, max});
    largest.push_back(max);
  }
  TensorList tensors(plan.sizing);
  std::vector<std::string> keys(source.items.size());
  bool is_complete = std::none_of(
      program.stages.begin(), program.stages.end(),
      [](const compile::Stage& stage) { return stage.dynamic && !stage.dynamic->subgraphs.empty(); });
  for (const auto& [role, place] :
       {std::pair(Role::input, "input"), {Role::output, "output"}, {Role::arena, "arena"}}) {
    for (const Inventory::Item& item : source.items) {
      if (item.role != role) continue;
      keys[&item - source.items.data()] = tensors.add_item(source, item, place);
      is_complete = is_complete && item.shape;
    }
  }
  tensors.add_conversions(source);
  Json steps = Json::array();
  for (const Inventory::Step& step : source.steps) steps.push_back(step.label);

  const plan::Target& target = plan.sizing.target;
  Json document = {
      {"target", target.name},
      {"dims", std::move(dims)},
      {"upper_bound", true},
      {"memory_budget", plan.budget ? Json(*plan.budget) : Json()},
      {"working_bytes", source.arena_bytes},
      {"peak_live_bytes", source.peak_bytes},
      {"weight_bytes", target.has_formats() ? bytes_of(source, Role::weight) : program.weight_bytes},
      {"input_bytes", bytes_of(source, Role::input)},
      {"output_bytes", bytes_of(source, Role::output)},
      {"flops", nullptr},
      {"launches", nullptr},
      {"slowdown", nullptr},
      {"complete", is_complete},
      {"groups", Json::array()},
      {"segments", Json::array({segment_json(source, keys, std::move(steps), 0)})},
      {"nodes", launch_kinds(program, largest)}};
  std::move(tensors).move_to(document);
  return {dump(document), plan_summary(document)};
}

}  // namespace lamina::report
