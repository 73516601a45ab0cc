#include "report/plan_text.h"

#include "base/format.h"
#include "base/printable.h"
#include "report/table.h"

namespace lamina::report {
namespace {

using std::int64_t;

constexpr size_t kTensorsShown = 5;
constexpr size_t kNodesShown = 2;

std::string bytes_of(const Json& count) { return bytes_text(count.get<int64_t>()); }
std::string shape_of(const Json& shape) { return list_text(shape.get<std::vector<int64_t>>()); }

std::string counted(int64_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string flops_text(double flops) {
  std::string_view prefix;
  for (const std::string_view larger : {"k", "M", "G", "T", "P"}) {
    if (flops < 999.5) break;
    flops /= 1000;
    prefix = larger;
  }
  return text("{:.3g} {}FLOP", flops, prefix);
}

std::string largest_text(const Json& largest) {
  const std::string dim = one_line(largest["dim"].get<std::string>());
  const auto size = largest["size"].get<int64_t>();
  if (largest["limited_by"] == "budget")
    return text("The largest {} that fits the budget is {}.\n", dim, size);
  if (largest["limited_by"] == "model")
    return text("The largest {} that the model allows is {}, and it fits the budget.\n", dim, size);
  return text("The budget sets no limit on {}: every size that was tried fits. The search stopped at {}.\n",
              dim, size);
}

std::string memory_section(const Json& plan) {
  Table table;
  const Json& budget = plan["memory_budget"];
  table.add({"working", bytes_of(plan["working_bytes"]),
             budget.is_null() ? ""
                              : (plan["working_bytes"] > budget ? "OVER the budget of " : "of a budget of ") +
                                    bytes_of(budget)});
  table.add({"weights", bytes_of(plan["weight_bytes"])});
  table.add({"inputs", bytes_of(plan["input_bytes"])});
  table.add({"outputs", bytes_of(plan["output_bytes"])});
  return table.section("Memory");
}

std::string launch_section(const Json& nodes) {
  Table table;
  for (const auto& [kind, phrase] : {std::pair("fixed", "fixed at load"),
                                     {"per_shape", "planned per shape"},
                                     {"from_data", "planned from data"}}) {
    std::vector<std::string> labels;
    for (const Json& node : nodes) {
      if (node["launch"] == kind) labels.push_back(node["node"].get<std::string>());
    }
    const int64_t count = std::ssize(labels);
    if (labels.size() > kNodesShown) {
      labels.resize(kNodesShown);
      labels.emplace_back("...");
    }
    if (count > 0) table.add({phrase, counted(count, "node"), join(labels)});
  }
  return table.section("Launches");
}

std::string preface(const Json& plan) {
  std::string result = plan.contains("largest") ? largest_text(plan["largest"]) : "";
  if (plan["target"] != "cpu") {
    result += text("Sizes are for the target '{}', which Lamina plans for but does not run: {}.\n",
                   one_line(plan["target"].get<std::string>()),
                   counted(std::ssize(plan["conversions"]), "format conversion"));
  }
  if (plan["upper_bound"] == true)
    result += "Sizes are upper bounds over the ranges of the dims, with every tensor stored whole.\n";
  return result;
}

std::string work_section(const Json& plan) {
  if (plan["upper_bound"] == true) return "";
  Table table;
  table.add({"arithmetic", flops_text(plan["flops"].get<double>())});
  table.add({"launches", std::to_string(plan["launches"].get<int64_t>())});
  table.add({"predicted time", plan["groups"].empty() ? "untiled"
                                                      : text("{:.2f} times that of an untiled run",
                                                             plan["slowdown"].get<double>())});
  return table.section("Work");
}

void add_groups(const Json& groups, const std::string& indent, Table& table) {
  for (const Json& group : groups) {
    table.add({indent + group["tensor"].get<std::string>(), counted(std::ssize(group["nodes"]), "node"),
               text("{} of {}", counted(group["tiles"].get<int64_t>(), "tile"), shape_of(group["tile"])),
               group["slides"] == true    ? "sliding"
               : group["reduces"] == true ? "reducing"
                                          : ""});
    add_groups(group["children"], indent + "  ", table);
  }
}

std::string tensors_section(const Json& tensors) {
  std::vector<const Json::object_t::value_type*> working;
  for (const auto& entry : tensors.get_ref<const Json::object_t&>()) {
    const Json& place = entry.second["place"];
    if ((place == "arena" || place == "held") && !entry.second["bytes"].is_null()) working.push_back(&entry);
  }
  std::stable_sort(working.begin(), working.end(),
                   [](const auto* a, const auto* b) { return a->second["bytes"] > b->second["bytes"]; });
  working.resize(std::min(working.size(), kTensorsShown));
  Table table;
  for (const auto* entry : working) {
    const Json& tensor = entry->second;
    const std::string part =
        tensor["stored_shape"] == tensor["shape"]
            ? ""
            : shape_of(tensor["stored_shape"]) + (tensor["axis_order"].is_null() ? " for " : " of ");
    table.add({entry->first, bytes_of(tensor["bytes"]), tensor["format"].get<std::string>(),
               part + shape_of(tensor["shape"])});
  }
  return table.section("Largest tensors in working memory");
}

}  // namespace

std::string plan_summary(const Json& plan) {
  Table dims;
  for (const auto& dim : plan["dims"].items()) dims.add({dim.key(), dim.value().dump()});
  Table groups;
  add_groups(plan["groups"], "", groups);
  std::vector<std::string> sections = {
      preface(plan),
      dims.section("Dims"),
      memory_section(plan),
      work_section(plan),
      launch_section(plan["nodes"]),
      groups.section("Tiled groups"),
      tensors_section(plan["tensors"]),
      plan["complete"] == true ? ""
      : plan["upper_bound"] == true
          ? "The totals leave out subgraphs, and tensors whose sizes have no bound.\n"
          : "These figures are lower bounds: part of the model depends on "
            "data, and is planned as it runs.\n"};
  std::erase(sections, "");
  return join(sections, "\n");
}

}  // namespace lamina::report
