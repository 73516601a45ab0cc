#include "formats/onnx/metadata.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "api/internals.h"
#include "api/load.h"
#include "api/model.h"
#include "formats/tensorflow/container.h"
#include "formats/wire.h"
#include "kernels/copy.h"

namespace lamina {
namespace {

/// Adds the constants that do not lie in the model's own file.
std::uint64_t hash_other_weights(const Graph& graph, std::string_view file, std::uint64_t hash) {
  for (const Value& value : graph.values) {
    if (!value.constant) continue;
    const auto offset = reinterpret_cast<std::uintptr_t>(value.constant.data()) -
                        reinterpret_cast<std::uintptr_t>(file.data());
    if (offset < file.size()) continue;
    const Tensor dense = kernels::contiguous(value.constant);
    hash = XXH3_64bits_withSeed(dense.data(), byte_size(dense.dtype(), dense.shape()), hash);
  }
  for (const Node& node : graph.nodes) {
    for (const auto& subgraph : node.subgraphs) hash = hash_other_weights(*subgraph, file, hash);
  }
  return hash;
}

}  // namespace

Metadata read_metadata(const Source& source) {
  const Bytes file = api::read_source(source);
  try {
    if (formats::tensorflow::container_of(file.view)) return {};
    return formats::onnx::parse_metadata(file.view);
  } catch (const formats::WireError&) {
    api::load_graph(file, source, {});  // The importer can tell what is wrong with the file.
    throw;
  }
}

std::uint64_t Internals::fingerprint(const Model& model) {
  const api::LoadedModel& loaded = *model.impl_;
  const std::string_view file = loaded.file.view;
  // The import comes first, since it refuses a file that has been overwritten.
  const Graph graph =
      loaded.path.empty() ? Graph() : api::load_graph(loaded.file, loaded.path, loaded.load_options);
  return hash_other_weights(graph, file, XXH3_64bits(file.data(), file.size()));
}

}  // namespace lamina
