#include "report/plan.h"

#include <unordered_set>

#include "base/tensor.h"
#include "report/plan_text.h"

namespace lamina::report {
namespace {

using plan::Forecast;

/// Image layouts have names. Any other order is told by `axis_order` alone.
std::string format_of(const AxisOrder& order) {
  const int rank = static_cast<int>(order.size());
  if (rank != 4 && rank != 5) return "ND";
  const std::string space = rank == 4 ? "HW" : "DHW";
  if (order == row_major_order(rank)) return "NC" + space;
  return order == order_with_innermost(rank, 1) ? "N" + space + "C" : "ND";
}

/// The `tensors` of the document.
class TensorList {
 public:
  /// Returns their bytes, as far as they are known.
  int64_t add_ports(std::span<const Port> ports, const char* place) {
    int64_t total = 0;
    for (const Port& port : ports) {
      if (port.shape) {
        const Dims shape = extents(port.region);
        add_outside(port.name, place, port.dtype, shape);
        total = checked_add(total, byte_size(port.dtype, shape));
      } else {
        add(port.name, {{"place", place},
                        {"dtype", name_of(port.dtype)},
                        {"shape", nullptr},
                        {"stored_shape", nullptr},
                        {"bytes", nullptr},
                        {"format", "ND"},
                        {"axis_order", nullptr},
                        {"offset", nullptr}});
      }
    }
    return total;
  }

  void add_part(const compile::Program& program, const Forecast::Part& part) {
    const plan::Storage& storage = part.schedule.storage;
    const std::vector<plan::FlowTensor>& tensors = part.schedule.sequence->flow.tensors;
    for (size_t id = 0; id < tensors.size(); ++id) {
      const plan::FlowTensor& tensor = tensors[id];
      const plan::Storage::Stored& stored = storage.tensors[id];
      const std::string name = tensor.name != nullptr ? *tensor.name : "";
      if (tensor.place == plan::Place::arena && stored.buffer != plan::kNone) {
        add(name, entry("arena", tensor.dtype, tensor.shape, stored.room, tensor.order,
                        storage.buffers[stored.buffer].offset));
      } else if (tensor.place == plan::Place::output &&
                 !is_result(program, part.stage->segment.outputs[tensor.port].where)) {
        add_outside(name, "held", tensor.dtype, tensor.shape);
      }
    }
  }

  Json take() && {
    Json object = object_for(entries_.size());
    for (auto& [name, value] : entries_) append(object, name, std::move(value));
    return object;
  }

 private:
  static bool is_result(const compile::Program& program, compile::Register where) {
    return std::any_of(program.outputs.begin(), program.outputs.end(),
                       [&](const compile::Program::Output& output) { return output.where == where; });
  }

  static Json entry(const char* place, DType dtype, DimSpan shape, DimSpan stored, const AxisOrder& order,
                    Json offset) {
    return {{"place", place},
            {"dtype", name_of(dtype)},
            {"shape", to_vector(shape)},
            {"stored_shape", to_vector(stored)},
            {"bytes", byte_size(dtype, stored)},
            {"format", format_of(order)},
            {"axis_order", std::vector<int64_t>(order.begin(), order.end())},
            {"offset", std::move(offset)}};
  }

  void add_outside(const std::string& name, const char* place, DType dtype, DimSpan shape) {
    add(name, entry(place, dtype, shape, shape, row_major_order(static_cast<int>(shape.size())), nullptr));
  }

  /// A tensor that is copied, or computed again, is stored several times.
  void add(const std::string& name, Json value) {
    std::string unique = name;
    for (int copy = 2; !names_.insert(unique).second; ++copy) unique = text("{}#{}", name, copy);
    entries_.emplace_back(std::move(unique), std::move(value));
  }

  std::vector<std::pair<std::string, Json>> entries_;
  std::unordered_set<std::string> names_;
};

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
                Json& groups) {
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
      add_groups(sequence, group, inside, children);
    }
    const std::string* driver = sequence.flow.tensors[group.driver].name;
    groups.push_back({{"nodes", nodes_of(sequence, group)},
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
  TensorList tensors;
  const int64_t input_bytes = tensors.add_ports(call.inputs, "input");
  const int64_t output_bytes = tensors.add_ports(call.outputs, "output");
  Json groups = Json::array();
  int64_t working_bytes = 0;
  int64_t live_bytes = 0;
  int64_t launches = 0;
  double flops = 0;
  double cycles = 0;
  double untiled_cycles = 0;
  for (const Forecast::Part& part : forecast.parts) {
    const plan::Schedule& schedule = part.schedule;
    const plan::Storage& storage = schedule.storage;
    working_bytes = std::max(working_bytes, checked_add(storage.arena_bytes, part.held_bytes));
    live_bytes = std::max(live_bytes, plan::peak_bytes(storage.buffers) + part.held_bytes);
    launches += storage.launch_count;
    flops += storage.flops;
    cycles += storage.cycles;
    untiled_cycles += storage.cycles / schedule.slowdown;
    tensors.add_part(*forecast.program, part);
    add_groups(*schedule.sequence, schedule.root, schedule.sequence->needed, groups);
  }

  Json document = {{"dims", dims_of(forecast)},
                   {"memory_budget", call.budget ? Json(*call.budget) : Json()},
                   {"working_bytes", working_bytes},
                   {"peak_live_bytes", live_bytes},
                   {"weight_bytes", forecast.program->weight_bytes},
                   {"input_bytes", input_bytes},
                   {"output_bytes", output_bytes},
                   {"flops", flops < 0x1p63 ? Json(static_cast<int64_t>(flops)) : Json(flops)},
                   {"launches", launches},
                   {"slowdown", untiled_cycles > 0 ? cycles / untiled_cycles : 1.0},
                   {"complete", forecast.is_complete}};
  if (call.largest) document["largest"] = largest_json(*call.largest);
  document["groups"] = std::move(groups);
  document["tensors"] = std::move(tensors).take();
  return {dump(document), plan_summary(document)};
}

}  // namespace lamina::report
