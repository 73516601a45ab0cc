#include "report/slice.h"

#include "base/format.h"
#include "base/tensor.h"
#include "report/region.h"
#include "report/table.h"

namespace lamina::report {
namespace {

Json ports_json(std::span<const Port> ports, std::span<const StorageFormat> formats) {
  Json result = Json::object();
  for (size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    Json& entry = result[port.name] = {{"shape", port.shape ? Json(to_vector(*port.shape)) : Json()},
                                       {"region", port.shape ? region_json(port.region) : Json()}};
    if (!formats.empty())
      entry["stored"] = port.shape ? stored_json(formats[index], *port.shape, port.region) : Json();
  }
  return result;
}

std::string ports_section(std::span<const Port> ports, std::span<const StorageFormat> formats,
                          const std::string& title) {
  Table table;
  for (size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    if (!port.shape) {
      table.add({port.name, "of a shape that is known only when it runs"});
      continue;
    }
    std::vector<std::string> cells = {port.name + region_text(port.region), "of " + list_text(*port.shape)};
    if (!formats.empty()) cells.push_back(stored_text(formats[index], *port.shape, port.region));
    table.add(std::move(cells));
  }
  return table.section(title);
}

}  // namespace

Report slice_report(std::span<const Port> inputs, std::span<const Port> outputs,
                    std::span<const AxisLink> links, const OperandFormats& formats) {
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
  std::vector<std::string> sections = {ports_section(outputs, formats.outputs, "Outputs"),
                                       ports_section(inputs, formats.inputs, "Inputs needed"),
                                       table.section("Axes")};
  std::erase(sections, "");
  return {dump({{"outputs", ports_json(outputs, formats.outputs)},
                {"inputs", ports_json(inputs, formats.inputs)},
                {"axes", std::move(axes)}}),
          join(sections, "\n")};
}

}  // namespace lamina::report
