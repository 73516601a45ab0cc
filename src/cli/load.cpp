#include "cli/load.h"

namespace lamina::cli {
namespace {

/// Throws InputError if the options fix every dim, at sizes that the model does not take.
void check_sizes(const Source& source, Options options) try {
  DimValues sizes;
  for (const auto& [name, range] : options.dims) {
    if (range.max == range.min) sizes[name] = range.min;
  }
  if (sizes.empty()) return;
  options.dims.clear();
  options.loads_weights = false;
  const Model general = Model::load(source, options);
  for (const TensorInfo& input : general.inputs()) {
    for (const Dim& dim : input.shape.value_or(std::vector<Dim>())) {
      const auto* name = std::get_if<std::string>(&dim);
      if (name != nullptr && !sizes.contains(*name)) return;
    }
  }
  general.input_regions({}, sizes);
} catch (const UnsupportedError&) {
  return;  // The first error says more.
}

}  // namespace

Model load_model(const std::string& path, const Options& options) {
  try {
    return Model::load(Source::file(path), options);
  } catch (const ModelError&) {
    check_sizes(Source::file(path), options);
    throw;
  }
}

}  // namespace lamina::cli
