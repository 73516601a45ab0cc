#include "formats/tensorflow/checkpoint.h"

#include <filesystem>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/wire.h"

namespace lamina::formats::tensorflow {
namespace {

constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// Field numbers are those of trackable_object_graph.proto.
std::multimap<std::string_view, std::string_view> read_object_keys(Bundle& bundle) {
  std::multimap<std::string_view, std::string_view> keys;
  const auto read_attribute = [&](const Field& attribute) {
    if (attribute.number() != 2) return;
    std::pair<std::string_view, std::string_view> entry;
    for_each_field(attribute.bytes(), [&](const Field& field) {
      if (field.number() == 2) entry.first = field.bytes();
      if (field.number() == 3) entry.second = field.bytes();
    });
    if (!entry.first.empty()) keys.insert(entry);
  };
  if (!bundle.contains(kObjectGraphKey)) return keys;
  for_each_field(bundle.read_string(kObjectGraphKey), [&](const Field& object) {
    if (object.number() == 1) for_each_field(object.bytes(), read_attribute);
  });
  return keys;
}

void check_type(const NodeDef& variable, const Tensor& value) {
  const std::vector<int64_t> types = find_attr(variable.attrs, "dtype").types;
  const bool is_complex = !types.empty() && types[0] == kComplex64;
  if (!types.empty() && (is_complex ? DType::float32 : dtype_of(types[0])) != value.dtype())
    fail<ModelError>("it is {} in the graph, but {} in the checkpoint", type_name(types[0]),
                     name_of(value.dtype()));

  const std::vector<std::string_view> shapes = find_attr(variable.attrs, "shape").shapes;
  const DeclaredShape declared = shapes.empty() ? std::nullopt : parse_shape(shapes[0]);
  // The oldest operator writes an unknown shape as that of a scalar.
  if (!declared || (declared->empty() && variable.op == "Variable")) return;
  std::vector<int64_t> shape;
  for (const DeclaredDim& dim : *declared) shape.push_back(dim.size);
  if (is_complex) shape.push_back(2);
  if (!std::ranges::equal(shape, value.shape(),
                          [](int64_t dim, int64_t size) { return dim < 0 || dim == size; })) {
    fail<ModelError>(
        "it has shape {} in the graph, but {} in the checkpoint; is that the checkpoint of another model?",
        list_text(shape), list_text(value.shape()));
  }
}

}  // namespace

Checkpoint::Checkpoint(const GraphDef& graph, const MetaGraph& meta, Container container, ModelPath path)
    : graph_(graph), restore_op_(meta.restore_op), container_(container), path_(std::move(path)) {}

void Checkpoint::open() {
  if (path_.empty())
    fail<ModelError>("its value is in a checkpoint, so the model must be loaded by its path");
  const std::filesystem::path path = path_.absolute();
  const std::string prefix =
      container_ == Container::saved_model ? "variables/variables" : path.stem().string();
  std::error_code ignored;
  if (!std::filesystem::exists(path.parent_path() / (prefix + ".index"), ignored)) {
    fail<ModelError>(
        "its value is in the checkpoint '{}.index', which is missing; copy or download the model's whole "
        "folder",
        prefix);
  }
  bundle_.emplace(path_, prefix);
  restored_ = follow_restore(graph_, restore_op_);
}

std::optional<SavedPlace> Checkpoint::place_of(const NodeDef& variable) {
  if (const auto found = restored_.find(variable.name); found != restored_.end()) return found->second;
  const std::vector<std::string_view> shared = find_attr(variable.attrs, "shared_name").strings;
  const std::string_view name = shared.empty() || shared[0].empty() ? variable.name : shared[0];
  if (const auto found = restored_.find(name); found != restored_.end()) return found->second;

  if (!object_keys_) object_keys_ = read_object_keys(*bundle_);
  // Variables of one name are told apart by suffixes, so then "w_1" need not be the one that was named so.
  const bool is_plain =
      object_keys_->count(name) == 1 && object_keys_->count(name.substr(0, name.rfind('_'))) <= 1;
  const std::string_view key = is_plain ? object_keys_->find(name)->second : name;
  const auto takes_key = [&](const auto& entry) { return entry.second.key == key; };
  if (!bundle_->contains(key) || std::ranges::any_of(restored_, takes_key)) return std::nullopt;
  return SavedPlace{key, {}};
}

Tensor Checkpoint::value_of(const NodeDef& variable) try {
  if (container_ == Container::graph) return {};
  if (!bundle_) open();
  const std::optional<SavedPlace> place = place_of(variable);
  if (!place) return {};
  Tensor value = bundle_->read(place->key, place->part);
  check_type(variable, value);
  return value;
} catch (const Error&) {
  rethrow_with_context(text("variable '{}'", variable.name));
}

}  // namespace lamina::formats::tensorflow
