#include "formats/onnx/metadata.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "api/internals.h"
#include "api/load.h"
#include "api/model.h"
#include "base/error.h"
#include "formats/tensorflow/container.h"
#include "formats/wire.h"

namespace lamina {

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

std::map<std::string, std::uint64_t> Internals::file_hashes(const Model& model) {
  const auto hash = [](const Bytes& file) { return XXH3_64bits(file.view.data(), file.view.size()); };
  const api::LoadedModel& loaded = *model.impl_;
  try {
    if (is_mapped(loaded.file)) loaded.path.require_unwritten();
    std::map<std::string, std::uint64_t> hashes{{"", hash(loaded.file)}};
    for (const std::string& location : loaded.path.side_files())
      hashes[location] = hash(loaded.path.map_side_file(location));
    return hashes;
  } catch (const Error&) {
    rethrow_with_context(loaded.path.name());
  }
}

}  // namespace lamina
