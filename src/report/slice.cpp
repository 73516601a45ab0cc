#include "report/slice.h"

#include "base/format.h"
#include "base/tensor.h"
#include "report/json.h"
#include "report/table.h"

namespace lamina::report {
namespace {

Json ports_json(std::span<const Port> ports) {
  Json result = Json::object();
  for (const Port& port : ports) {
    Json region = Json::array();
    for (const Interval range : port.region) region.push_back({range.begin, range.end});
    result[port.name] = {{"shape", port.shape ? Json(to_vector(*port.shape)) : Json()},
                         {"region", port.shape ? std::move(region) : Json()}};
  }
  return result;
}

std::string ports_section(std::span<const Port> ports, const std::string& title) {
  Table table;
  for (const Port& port : ports) {
    std::vector<std::string> ranges;
    for (const Interval range : port.region) ranges.push_back(text("{}:{}", range.begin, range.end));
    table.add({port.shape ? text("{}[{}]", port.name, join(ranges)) : port.name,
               port.shape ? "of " + list_text(*port.shape) : "of a shape that is known only when it runs"});
  }
  return table.section(title);
}

}  // namespace

Report slice_report(std::span<const Port> inputs, std::span<const Port> outputs,
                    std::span<const AxisLink> links) {
  Json axes = Json::array();
  Table table;
  for (const AxisLink& link : links) {
    const std::optional<Halo>& halo = link.halo;
    axes.push_back({{"input", inputs[link.input].name},
                    {"axis", link.axis},
                    {"output", outputs[link.output].name},
                    {"output_axis", link.output_axis},
                    {"halo", halo ? Json{halo->before, halo->after} : Json()},
                    {"alignment", halo ? Json(halo->alignment) : Json()},
                    {"step", halo ? Json(halo->step) : Json()}});
    std::vector<std::string> cells = {
        text("{} axis {}", inputs[link.input].name, link.axis),
        text("follows {} axis {}", outputs[link.output].name, link.output_axis)};
    if (halo) {
      cells.push_back(text("halo {} before, {} after", halo->before, halo->after));
      cells.push_back(text("alignment {}", halo->alignment));
      if (halo->step != halo->alignment) cells.push_back(text("({} in the input)", halo->step));
    } else {
      cells.emplace_back("no repeating halo shows at this size");
    }
    table.add(std::move(cells));
  }
  std::vector<std::string> sections = {ports_section(outputs, "Outputs"),
                                       ports_section(inputs, "Inputs needed"), table.section("Axes")};
  std::erase(sections, "");
  return {dump({{"outputs", ports_json(outputs)}, {"inputs", ports_json(inputs)}, {"axes", std::move(axes)}}),
          join(sections, "\n")};
}

}  // namespace lamina::report
