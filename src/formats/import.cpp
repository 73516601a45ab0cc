#include "formats/import.h"

#include <system_error>

#include "base/error.h"
#include "formats/onnx/importer.h"
#include "formats/sniff.h"
#include "formats/tensorflow/mistakes.h"
#include "formats/tensorflow/model.h"

namespace lamina::formats {
namespace {

Graph import_onnx(const Bytes& file, const ModelPath& path) {
  if (const auto other = tensorflow::describe_path(path.name())) fail<ModelError>("{}", *other);
  if (const auto other = describe_other_format(file.view)) fail<ModelError>("{}", *other);
  return onnx::import_graph(file, path);
}

}  // namespace

Bytes open_model(const std::string& path) {
  try {
    return map_file(tensorflow::model_file(path));
  } catch (const std::system_error& error) {
    if (const auto other = tensorflow::describe_path(path)) fail<ModelError>("{}: {}", path, *other);
    if (error.code() == std::errc::is_a_directory) {
      fail<ModelError>("{}: this is a folder, but no SavedModel; give the path of the model file in it",
                       path);
    }
    fail<ModelError>("{}: cannot read the model: {}", path, error.code().message());
  }
}

Graph import_model(const Bytes& file, const ModelPath& path, const Selection& selection) {
  Graph graph;
  try {
    if (is_mapped(file)) path.require_unwritten();
    if (const auto container = tensorflow::container_of(file.view))
      return tensorflow::Model(file, *container, path).import(selection);
    graph = import_onnx(file, path);
  } catch (const Error&) {
    rethrow_with_context(path.empty() ? "the model's bytes" : path.name());
  }
  if (!selection.signature.empty()) fail<InputError>("an ONNX model has no signatures; a SavedModel has");
  if (!selection.function.empty()) fail<InputError>("only a TensorFlow model's functions can be chosen");
  for (const auto& [name, shape] : selection.input_shapes) replace_shape(graph, name, shape);
  if (!selection.outputs.empty()) choose_outputs(graph, selection.outputs);
  return graph;
}

}  // namespace lamina::formats
