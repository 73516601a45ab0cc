#include "formats/tensorflow/annotate.h"

#include <filesystem>
#include <protozero/pbf_writer.hpp>
#include <unordered_map>
#include <unordered_set>

#include "base/atomic_file.h"
#include "base/error.h"
#include "formats/model_path.h"
#include "formats/splice.h"

namespace lamina::formats::tensorflow {
namespace {

namespace fs = std::filesystem;

// Field numbers.
constexpr std::uint32_t kGraphNode = 1, kGraphLibrary = 2, kLibraryFunction = 1;
constexpr std::uint32_t kFunctionNode = 3, kFunctionAttr = 5, kFunctionArgumentAttrs = 7, kArgumentAttr = 1;
constexpr std::uint32_t kNodeAttr = 5, kEntryKey = 1, kEntryValue = 2;
constexpr std::uint32_t kAttrList = 1, kAttrShape = 7, kShapeDim = 2, kShapeUnknownRank = 3, kDimSize = 1;

constexpr std::string_view kOutputShapes = "_output_shapes";

std::string field_of(std::uint32_t number, std::string_view payload) {
  std::string field;
  protozero::pbf_writer(field).add_bytes(number, payload.data(), payload.size());
  return field;
}

std::string encode_shape(const DeclaredShape& shape) {
  std::string encoded;
  if (!shape) protozero::pbf_writer(encoded).add_bool(kShapeUnknownRank, true);
  for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
    std::string dim;
    protozero::pbf_writer(dim).add_int64(kDimSize, (*shape)[axis].size);
    encoded += field_of(kShapeDim, dim);
  }
  return field_of(kAttrShape, encoded);
}

void add_attr(Splice& node, std::string_view name, std::string_view value) {
  node.add_bytes(kNodeAttr, field_of(kEntryKey, name) + field_of(kEntryValue, value));
}

/// A message without these keys in the map that is its field `number`.
Splice without_attrs(std::string_view message, std::uint32_t number,
                     std::initializer_list<std::string_view> keys) {
  Splice result;
  for_each_raw_field(message, [&](const RawField& field) {
    bool goes = false;
    for_each_raw_field(field.number == number ? field.payload : "", [&](const RawField& part) {
      goes |= part.number == kEntryKey && std::ranges::count(keys, part.payload) > 0;
    });
    if (!goes) result.keep(field.whole);
  });
  return result;
}

using Change = FunctionRef<std::optional<Splice>(const RawField&)>;

/// A message with each field for which `change` gives a new payload replaced.
Splice edit(std::string_view message, Change change) {
  Splice result;
  for_each_raw_field(message, [&](const RawField& field) {
    std::optional<Splice> changed = change(field);
    changed ? result.add_message(field.number, *std::move(changed)) : result.keep(field.whole);
  });
  return result;
}

Splice edit_each(std::string_view message, std::uint32_t number,
                 FunctionRef<Splice(std::string_view)> change) {
  return edit(message, [&](const RawField& field) {
    return field.number == number ? std::optional(change(field.payload)) : std::nullopt;
  });
}

/// A message with `replacement` in the place of `inner`, which lies in it at some depth.
Splice replace_inner(std::string_view message, std::string_view inner, Splice replacement) {
  if (message.data() == inner.data()) return replacement;
  return edit(message, [&](const RawField& field) -> std::optional<Splice> {
    const std::string_view part = field.payload;
    if (part.empty() || inner.data() < part.data() || inner.data() >= part.data() + part.size()) return {};
    return replace_inner(part, inner, std::move(replacement));
  });
}

Splice function_without_shapes(std::string_view function) {
  const auto strip_argument = [](std::string_view attrs) {
    return without_attrs(attrs, kArgumentAttr, {kOutputShapes});
  };
  Splice result;
  for_each_raw_field(function, [&](const RawField& field) {
    if (field.number == kFunctionNode) {
      result.add_message(field.number, without_attrs(field.payload, kNodeAttr, {kOutputShapes}));
    } else if (field.number == kFunctionArgumentAttrs) {
      result.add_message(field.number, edit_each(field.payload, kEntryValue, strip_argument));
    } else if (field.number != kFunctionAttr ||
               !field.payload.starts_with(field_of(kEntryKey, "_input_shapes"))) {
      result.keep(field.whole);
    }
  });
  return result;
}

/// The names of the nodes on which the outputs depend, as far back as the inputs.
std::unordered_set<std::string_view> needed_nodes(const GraphDef& graph, const Request& request) {
  std::unordered_map<std::string_view, const NodeDef*> nodes;
  for (const NodeDef& node : graph.nodes) nodes.emplace(node.name, &node);
  std::set<std::pair<std::string_view, int>> cuts;
  for (const Request::Port& input : request.inputs) cuts.insert(split_tensor_name(input.tensor));
  std::vector<std::string_view> pending;
  for (const Request::Port& output : request.outputs) pending.emplace_back(output.tensor);
  std::unordered_set<std::string_view> needed;
  while (!pending.empty()) {
    const auto tensor = split_tensor_name(pending.back().substr(pending.back().starts_with('^') ? 1 : 0));
    pending.pop_back();
    const auto found = nodes.find(tensor.first);
    if (found == nodes.end() || cuts.contains(tensor) || !needed.insert(found->first).second) continue;
    pending.insert(pending.end(), found->second->inputs.begin(), found->second->inputs.end());
  }
  // The operator at a cut has not been looked at, so its number of outputs may be unknown.
  for (const auto& cut : cuts) {
    const auto found = nodes.find(cut.first);
    if (found != nodes.end() && found->second->op.starts_with("Placeholder")) needed.insert(found->first);
  }
  return needed;
}

Splice annotated_node(const GraphDef& graph, const NodeDef& node, std::string_view encoded,
                      const ShapeNotes& notes) {
  std::string shapes;
  for (int port = 0, count = output_count(graph, node); port < count; ++port) {
    const auto found = notes.tensors.find(text("{}:{}", node.name, port));
    shapes += encode_shape(found != notes.tensors.end() ? found->second : std::nullopt);
  }
  const bool changes = node.op.starts_with("Placeholder") && notes.changed_inputs.contains(node.name);
  Splice result = without_attrs(encoded, kNodeAttr, {kOutputShapes, changes ? "shape" : kOutputShapes});
  if (changes) add_attr(result, "shape", shapes);
  add_attr(result, kOutputShapes, field_of(kAttrList, shapes));
  return result;
}

Splice annotated_graph(const Model& model, const Request& request, const ShapeNotes& notes) {
  const std::unordered_set<std::string_view> needed = needed_nodes(model.graph, request);
  auto next = model.graph.nodes.begin();
  return edit(model.meta.graph, [&](const RawField& field) -> std::optional<Splice> {
    if (field.number == kGraphLibrary && !notes.keeps_other_shapes)
      return edit_each(field.payload, kLibraryFunction, &function_without_shapes);
    if (field.number != kGraphNode) return {};
    const NodeDef& node = *next++;
    const bool is_source =
        node.op == "Const" || node.op.starts_with("Placeholder") || node.op.starts_with("Var");
    if (needed.contains(node.name) && (is_source || !notes.unknown_nodes.contains(node.name)))
      return annotated_node(model.graph, node, field.payload, notes);
    if (notes.keeps_other_shapes) return {};
    return without_attrs(field.payload, kNodeAttr, {kOutputShapes});
  });
}

/// Leaves out hidden files, and the fingerprint, which would not be that of the copy.
void copy_other_files(const ModelPath& model_path, const fs::path& target) {
  const fs::path folder = fs::path(model_path.absolute()).parent_path();
  if (fs::equivalent(folder, target)) return;
  std::vector<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::recursive_directory_iterator();
       ++entry) {
    const fs::path name = entry->path().lexically_relative(folder);
    const bool is_hidden = name.filename().string().starts_with('.');
    if (is_hidden || (entry->is_directory() && fs::equivalent(entry->path(), target))) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory() && !entry->is_symlink()) {
      fs::create_directories(target / name);
    } else if (name != fs::path(model_path.name()).filename() && name != "fingerprint.pb") {
      files.push_back(name);
    }
  }
  for (const fs::path& name : files) {
    const Bytes contents = model_path.map_side_file(name.string());
    write_file_atomically((target / name).string(), {&contents.view, 1});
  }
}

}  // namespace

void write_annotated(const Model& model, const Request& request, const ShapeNotes& notes,
                     const std::string& path) try {
  Splice result = annotated_graph(model, request, notes);
  fs::path target = path;
  const bool is_saved_model = model.container == Container::saved_model;
  if (is_saved_model && target.extension() != ".pb") {
    fs::create_directories(target);
    if (!model.path.empty()) copy_other_files(model.path, target);
    target /= kSavedModelFile;
  }
  if (!is_saved_model || target.filename() == kSavedModelFile)
    result = replace_inner(model.file.view, model.meta.graph, std::move(result));
  write_file_atomically(target.string(), result.pieces());
} catch (const std::system_error& error) {
  fail<Error>("{}: cannot write the model: {}", path, error.code().message());
}

}  // namespace lamina::formats::tensorflow
