#include "api/fixed_sizes.h"
#include "api/load.h"
#include "api/node_formats.h"
#include "api/node_graph.h"
#include "report/node_slice.h"
#include "runtime/outputs.h"

namespace lamina {
namespace {

report::OperandFormats formats_of(const api::NodeGraph& node,
                                  std::span<const report::OperandFormats> by_node) {
  report::OperandFormats formats;
  for (const auto& [index, position] : node.input_places)
    formats.inputs.push_back(by_node[index].inputs[position]);
  for (const auto& [index, position] : node.output_places)
    formats.outputs.push_back(by_node[index].outputs[position]);
  return formats;
}

/// `slices` index the stored tensor.
Box from_stored(const StorageFormat& format, const plan::OperatorSlicer::Operand& output,
                std::span<const Slice> slices) try {
  const Box stored = runtime::resolve_region(output.name, slices, format.stored_shape(output.shape));
  return plan::logical_region(format, output.shape, stored);
} catch (const InputError&) {
  rethrow_with_context(text("output '{}'", output.name));
}

}  // namespace

struct [[gnu::visibility("hidden")]] NodeSlicer::Impl {
  explicit Impl(api::NodeGraph & node)
      : label(node.label), slicer(std::move(node.graph), node.inputs, node.outputs) {}

  std::string label;
  plan::OperatorSlicer slicer;
  std::optional<report::OperandFormats> formats;
};

NodeSlicer NodeSlicer::load(const Source& source, const std::string& node, const Options& options,
                            const TargetOptions& target) try {
  const plan::Target profile = plan::Target::load(target.target);
  const compile::Analysis analysis(api::load_graph(api::read_source(source), source, options),
                                   api::dim_bounds(options));
  api::NodeGraph cut = api::cut_out_node(analysis, node);
  auto impl = std::make_shared<Impl>(cut);
  if (profile.has_formats()) impl->formats = formats_of(cut, api::node_formats(analysis, profile));
  return NodeSlicer(std::move(impl));
} catch (const ModelError&) {
  api::blame_fixed_sizes(source, options);
  throw;
}

std::vector<TensorInfo> NodeSlicer::outputs(bool stored) const {
  std::vector<TensorInfo> infos;
  for (size_t index = 0; index < impl_->slicer.outputs().size(); ++index) {
    const plan::OperatorSlicer::Operand& output = impl_->slicer.outputs()[index];
    if (output.dtype == DType::undefined) continue;
    const Dims shape =
        stored && impl_->formats ? impl_->formats->outputs[index].stored_shape(output.shape) : output.shape;
    infos.push_back({output.name, output.dtype, std::vector<Dim>(shape.begin(), shape.end())});
  }
  return infos;
}

Report NodeSlicer::slice(const Regions& regions, bool stored) const {
  if (stored && !impl_->formats) fail<InputError>("a region in stored form needs a target that has formats");
  const std::vector<plan::OperatorSlicer::Operand>& results = impl_->slicer.outputs();
  std::vector<std::optional<Box>> wanted(results.size());
  std::vector<std::string> names;
  for (size_t index = 0; index < results.size(); ++index) {
    const plan::OperatorSlicer::Operand& output = results[index];
    if (output.dtype == DType::undefined) continue;
    names.push_back(output.name);
    if (regions.empty()) wanted[index] = whole_box(output.shape);
  }
  for (const auto& [name, slices] : regions) {
    const plan::OperatorSlicer::Operand* output = api::find_named(results, name);
    if (output == nullptr || output->dtype == DType::undefined)
      fail<InputError>("{} has no output named '{}'; {}", impl_->label, name,
                       api::list_of_names(names, "outputs"));
    const auto index = static_cast<size_t>(output - results.data());
    wanted[index] = stored ? from_stored(impl_->formats->outputs[index], *output, slices)
                           : runtime::resolve_region(output->name, slices, output->shape);
  }
  return report::node_slice_report(impl_->label, impl_->slicer, wanted, impl_->formats);
}

}  // namespace lamina
