#include "formats/tensorflow/container.h"

#include <algorithm>
#include <filesystem>

#include "formats/wire.h"

// Field numbers are those of saved_model.proto, meta_graph.proto and saver.proto in tensorflow/core/protobuf.

namespace lamina::formats::tensorflow {
namespace {

/// If `rest` begins with this string or message field: removes it, and gives as much of it as there is.
std::optional<std::string_view> take_field(std::string_view& rest, int number) try {
  if (!rest.starts_with(static_cast<char>(number << 3 | 2))) return std::nullopt;
  rest.remove_prefix(1);
  const auto size = static_cast<size_t>(take_varint(rest));
  const std::string_view payload = rest.substr(0, size);
  rest.remove_prefix(payload.size());
  return payload;
} catch (const WireError&) {
  return std::nullopt;
}

std::string_view first_field(std::string_view message, int number) {
  return take_field(message, number).value_or("");
}

bool is_name(std::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](char letter) { return letter > ' ' && letter <= '~'; });
}

bool begins_graph(std::string_view rest) {
  // A node begins with its name and its operator's. A library begins with a function's signature.
  if (std::optional<std::string_view> node = take_field(rest, 1))
    return take_field(*node, 1) && is_name(first_field(*node, 2));
  std::string_view signature = first_field(first_field(first_field(rest, 2), 1), 1);
  return is_name(take_field(signature, 1).value_or(""));
}

bool begins_meta_graph(std::string_view rest) {
  const std::string_view operators = first_field(take_field(rest, 1).value_or(""), 2);
  return is_name(first_field(first_field(operators, 1), 1)) || begins_graph(first_field(rest, 2));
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
  // A SavedModel begins with its version, 1. In an ONNX file of that version, text follows.
  const bool has_version = contents.starts_with("\x08\x01");
  if (!has_version && begins_graph(contents)) return Container::graph;
  if (!has_version && begins_meta_graph(contents)) return Container::meta_graph;
  if (begins_meta_graph(first_field(contents.substr(has_version ? 2 : 0), 2))) return Container::saved_model;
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
