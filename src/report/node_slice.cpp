#include "report/node_slice.h"

#include "base/format.h"
#include "base/printable.h"
#include "base/tensor.h"
#include "report/region.h"
#include "report/table.h"

namespace lamina::report {
namespace {

using plan::OperatorSlicer;
using Operand = OperatorSlicer::Operand;

/// One part of the report, in both forms.
struct Part {
  Json json = Json::array();
  Table table;
};

/// `padding` is null for an output.
void add_operand(Part& part, size_t index, const Operand& operand, BoxSpan box, const StorageFormat* format,
                 const SmallVector<OperatorSlicer::Padding>* padding) {
  Json json = {{"index", index},
               {"name", operand.name},
               {"shape", to_vector(operand.shape)},
               {"region", region_json(box)}};
  std::vector<std::string> cells = {operand.name + region_text(box), "of " + list_text(operand.shape)};
  if (format != nullptr) {
    json["stored"] = stored_json(*format, operand.shape, box);
    cells.push_back(stored_text(*format, operand.shape, box));
  }
  if (padding != nullptr) {
    Json& pairs = json["padding"] = Json::array();
    std::vector<std::string> notes;
    for (const OperatorSlicer::Padding& own : *padding) {
      if (own.before > 0 || own.after > 0)
        notes.push_back(text("axis {} by {} before, {} after", pairs.size(), own.before, own.after));
      pairs.push_back({own.before, own.after});
    }
    if (!notes.empty()) cells.push_back("padded on " + join(notes, "; "));
  }
  part.json.push_back(std::move(json));
  part.table.add(std::move(cells));
}

Json describe_axes(std::span<const plan::OperandAxis> axes, std::span<const Operand> operands,
                   std::string& summary) {
  Json json = Json::array();
  std::vector<std::string> names;
  for (const plan::OperandAxis& item : axes) {
    const std::string& name = operands[item.operand].name;
    json.push_back({{"index", item.operand}, {"name", name}, {"axis", item.axis}});
    names.push_back(text("{} axis {}", name, item.axis));
  }
  summary = join(names);
  return json;
}

Part describe_splits(const OperatorSlicer& slicer, std::span<const plan::SplitAxis> splits) {
  Part part;
  for (const plan::SplitAxis& split : splits) {
    std::string outputs;
    std::string inputs;
    part.json.push_back({{"kind", plan::name_of(split.kind)},
                         {"outputs", describe_axes(split.outputs, slicer.outputs(), outputs)},
                         {"inputs", describe_axes(split.inputs, slicer.inputs(), inputs)}});
    part.table.add({std::string(plan::name_of(split.kind)), outputs.empty() ? "partial results" : outputs,
                    inputs.empty() ? "from the same inputs" : "from " + inputs});
  }
  if (splits.empty()) part.table.add({"none"});
  return part;
}

}  // namespace

Report node_slice_report(const std::string& label, const OperatorSlicer& slicer,
                         std::span<const std::optional<Box>> wanted,
                         const std::optional<OperandFormats>& formats) {
  const std::vector<OperatorSlicer::InputSlice> slices = slicer.input_slices(wanted);
  Part outputs;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (const std::optional<Box>& box = wanted[index])
      add_operand(outputs, index, slicer.outputs()[index], *box, formats ? &formats->outputs[index] : nullptr,
                  nullptr);
  }
  Part inputs;
  for (size_t index = 0; index < slices.size(); ++index) {
    if (slicer.inputs()[index].dtype == DType::undefined) continue;
    add_operand(inputs, index, slicer.inputs()[index], slices[index].box,
                formats ? &formats->inputs[index] : nullptr, &slices[index].padding);
  }
  const Part axes = describe_splits(slicer, slicer.axes());
  Json json = {{"node", label}, {"outputs", outputs.json}, {"inputs", inputs.json}, {"axes", axes.json}};
  std::vector<std::string> sections = {one_line(label) + "\n", outputs.table.section("Outputs"),
                                       inputs.table.section("Inputs needed"),
                                       axes.table.section("Splittable axes")};
  if (formats) {
    const Part stored =
        describe_splits(slicer, plan::stored_split_axes(slicer.axes(), formats->inputs, formats->outputs));
    json["stored_axes"] = stored.json;
    sections.push_back(stored.table.section("Splittable axes, as stored"));
  }
  std::erase(sections, "");
  return {dump(json), join(sections, "\n")};
}

}  // namespace lamina::report
