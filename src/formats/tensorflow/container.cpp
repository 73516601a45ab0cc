#include "formats/tensorflow/container.h"

#include <algorithm>
#include <filesystem>

#include "formats/wire.h"

// Field numbers are those of saved_model.proto, meta_graph.proto and saver.proto in tensorflow/core/protobuf.

namespace lamina::formats::tensorflow {
namespace {

/// As much as there is of the first string or message with this number, in a message that may be cut off or
/// be none at all. Empty if it is not found.
std::string_view first_field(std::string_view rest, int number) try {
  while (!rest.empty()) {
    const int64_t tag = take_varint(rest);
    const auto encoding = static_cast<Field::Encoding>(tag & 7);
    if (encoding != Field::Encoding::varint && encoding != Field::Encoding::delimited) break;
    const auto size = static_cast<size_t>(take_varint(rest));
    if (encoding == Field::Encoding::varint) continue;
    const std::string_view payload = rest.substr(0, size);
    if (tag >> 3 == number) return payload;
    rest.remove_prefix(payload.size());
  }
  return {};
} catch (const WireError&) {
  return {};
}

/// Goes down through the first field of each of these numbers.
std::string_view field_at(std::string_view message, std::initializer_list<int> numbers) {
  for (const int number : numbers) message = first_field(message, number);
  return message;
}

bool is_name(std::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](char letter) { return letter > ' ' && letter <= '~'; });
}

/// Whether the first node has an operator, or the first function a name.
bool is_graph(std::string_view message) {
  return is_name(field_at(message, {1, 2})) || is_name(field_at(message, {2, 1, 1, 1}));
}

/// Whether it has a graph, or lists the operators that it uses, which come first in most files.
bool is_meta_graph(std::string_view message) {
  return is_name(field_at(message, {1, 2, 1, 1})) || is_graph(first_field(message, 2));
}

/// Visits an entry of a map from strings to messages: `visit` gets the fields of the value. Returns the key.
std::string_view read_entry(const Field& entry, FunctionRef<void(const Field&)> visit) {
  std::string_view key;
  for_each_field(entry.bytes(), [&](const Field& field) {
    if (field.number() == 1) key = field.bytes();
    if (field.number() == 2) for_each_field(field.bytes(), visit);
  });
  return key;
}

Signature::Port parse_port(const Field& entry) {
  Signature::Port port;
  port.name = read_entry(entry, [&](const Field& field) {
    if (field.number() == 1) port.tensor = field.bytes();
    if (field.number() == 3) port.shape = parse_shape(field.bytes());
  });
  return port;
}

Signature parse_signature(const Field& entry) {
  Signature signature;
  signature.name = read_entry(entry, [&](const Field& field) {
    if (field.number() == 1) signature.inputs.push_back(parse_port(field));
    if (field.number() == 2) signature.outputs.push_back(parse_port(field));
  });
  std::ranges::sort(signature.inputs, {}, &Signature::Port::name);
  std::ranges::sort(signature.outputs, {}, &Signature::Port::name);
  return signature;
}

MetaGraph parse_meta_graph(std::string_view encoded) {
  MetaGraph meta;
  const auto read_saver = [&](const Field& field) {
    if (field.number() == 3) meta.restore_op = field.bytes();
  };
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 2: meta.graph = field.bytes(); break;
      case 3: for_each_field(field.bytes(), read_saver); break;
      case 5: meta.signatures.push_back(parse_signature(field)); break;
      case 7: meta.has_objects = true; break;
      default: break;
    }
  });
  if (meta.graph.empty()) throw WireError("it has no graph");
  // These two only name the nodes that initialise and train.
  std::erase_if(meta.signatures, [](const Signature& signature) {
    return signature.name == "__saved_model_init_op" || signature.name == "__saved_model_train_op";
  });
  std::ranges::sort(meta.signatures, {}, &Signature::name);
  return meta;
}

/// Highest for the tag "serve" alone, since further tags name devices.
int serving_rank(std::string_view meta_graph) {
  std::vector<std::string_view> tags;
  const auto read_tag = [&](const Field& field) {
    if (field.number() == 4) tags.push_back(field.bytes());
  };
  for_each_field(meta_graph, [&](const Field& field) {
    if (field.number() == 1) for_each_field(field.bytes(), read_tag);
  });
  if (std::ranges::count(tags, "serve") > 0) return tags.size() == 1 ? 3 : 2;
  return std::ranges::count(tags, "train") > 0 ? 0 : 1;
}

}  // namespace

std::string model_file(const std::string& path) {
  const std::filesystem::path inner = std::filesystem::path(path) / kSavedModelFile;
  std::error_code ignored;
  return !path.empty() && std::filesystem::exists(inner, ignored) ? inner.string() : path;
}

std::optional<Container> container_of(std::string_view contents) {
  if (is_graph(contents)) return Container::graph;
  if (is_meta_graph(contents)) return Container::meta_graph;
  // In an ONNX file, this field is the name of the producer.
  if (is_meta_graph(first_field(contents, 2))) return Container::saved_model;
  return std::nullopt;
}

std::string_view name_of(Container container) {
  return container == Container::graph        ? "GraphDef"
         : container == Container::meta_graph ? "MetaGraphDef"
                                              : "SavedModel";
}

MetaGraph open_container(std::string_view contents, Container container) {
  if (container == Container::graph) return {.graph = contents};
  if (container == Container::meta_graph) return parse_meta_graph(contents);
  std::string_view best;
  int best_rank = -1;
  for_each_field(contents, [&](const Field& field) {
    const int rank = field.number() == 2 ? serving_rank(field.bytes()) : -1;
    if (rank <= best_rank) return;
    best = field.bytes();
    best_rank = rank;
  });
  return parse_meta_graph(best);
}

}  // namespace lamina::formats::tensorflow
