#include "formats/import.h"

#include <system_error>

#include "base/error.h"
#include "formats/onnx/importer.h"
#include "formats/sniff.h"

namespace lamina::formats {

Bytes open_model(const std::string& path) {
  try {
    return map_file(path);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::is_a_directory) {
      fail<ModelError>("{}: this is a folder; give the path of the model file in it", path);
    }
    fail<ModelError>("{}: cannot read the model: {}", path, error.code().message());
  }
}

Graph import_model(const Bytes& file, const std::string& path) {
  try {
    if (const auto other = describe_other_format(file.view)) fail<ModelError>("{}", *other);
    return onnx::import_graph(file, path);
  } catch (const Error&) {
    rethrow_with_context(path.empty() ? "the model's bytes" : path);
  }
}

}  // namespace lamina::formats
