#include "report/shapes.h"

#include <set>

#include "api/fixed_sizes.h"
#include "api/internals.h"
#include "api/load.h"
#include "api/shape_notes.h"
#include "api/tensorflow_notes.h"
#include "base/out_of_memory.h"
#include "formats/selection.h"
#include "report/explain.h"

namespace lamina {
namespace {

void collect_inner_names(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph.nodes) {
    for (const auto& subgraph : node.subgraphs) {
      for (const Value& value : subgraph->values) names.insert(value.name);
      collect_inner_names(*subgraph, names);
    }
  }
}

/// The importer joins TensorFlow's two names for a tensor by such a node.
bool only_respells(const Graph& graph, const Node& node) {
  return node.op == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1 &&
         node.inputs[0] != kNoValue && node.outputs[0] != kNoValue &&
         graph.values[node.outputs[0]].name == formats::other_spelling(graph.values[node.inputs[0]].name);
}

}  // namespace

struct [[gnu::visibility("hidden")]] Shapes::Impl {
  Impl(const Source& source, const Options& given)
      : path(source.path()),
        options(given),
        file(api::read_source(source)),
        analysis(api::load_graph(file, source, options), api::dim_bounds(options)) {}

  std::string path;
  Options options;
  Bytes file;
  compile::Analysis analysis;
};

Shapes Shapes::infer(const Source& source, const Options& options) try {
  return Shapes(std::make_shared<Impl>(source, options));
} catch (const ModelError&) {
  api::blame_fixed_sizes(source, options);
  throw;
} catch (const std::bad_alloc&) {
  throw OutOfMemory("out of memory while inferring shapes");
}

std::string Shapes::json(const std::optional<std::string>& explained) const {
  return report::shapes_json(impl_->analysis, explained);
}
std::string Shapes::summary() const { return report::shapes_summary(impl_->analysis); }
std::string Shapes::table() const { return report::shapes_table(impl_->analysis); }

std::string Shapes::explain(const std::string& tensor) const {
  return report::explanation_text(report::explain(impl_->analysis, tensor));
}

TensorNames Internals::tensor_names(const Shapes& shapes) {
  const compile::Analysis& analysis = shapes.impl_->analysis;
  const Graph& graph = analysis.graph;
  TensorNames names;
  for (const ValueId output : graph.outputs) names.outputs.push_back(graph.values[output].name);
  for (const Node& node : graph.nodes) {
    if (only_respells(graph, node)) continue;
    for (const ValueId output : node.outputs) {
      if (output != kNoValue && !graph.values[output].name.empty() &&
          analysis.facts.types[output].is_tensor())
        names.intermediates.push_back(graph.values[output].name);
    }
  }
  std::set<std::string> inner;
  collect_inner_names(graph, inner);
  for (const Value& value : graph.values) inner.erase(value.name);
  names.inner.assign(inner.begin(), inner.end());
  return names;
}

void Shapes::require_known(const std::vector<std::string>& operators) const {
  report::require_known(impl_->analysis, operators);
}

void Shapes::save(const std::string& path) const {
  if (const auto container = formats::tensorflow::container_of(impl_->file.view))
    return api::save_annotated({impl_->file, *container, formats::ModelPath(impl_->path)}, impl_->options,
                               path);
  if (!impl_->options.outputs.empty())
    fail<InputError>("an ONNX model is written back whole, so its outputs cannot be chosen at the same time");
  formats::onnx::write_annotated(impl_->file.view, impl_->path,
                                 api::shape_notes(impl_->analysis, impl_->options), path);
}

}  // namespace lamina
