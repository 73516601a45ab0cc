#include "formats/onnx/data_files.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/mapped_file.h"
#include "formats/wire.h"

namespace lamina::formats::onnx {
namespace {

namespace fs = std::filesystem;

enum class Message : std::uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor, entry };

struct Nesting {
  Message outer;
  std::uint32_t field;
  Message inner;
};

/// Each way in which onnx.proto leads to the `external_data` entries of a tensor.
constexpr Nesting kNestings[] = {
    {Message::model, 7, Message::graph},
    {Message::model, 25, Message::function},
    {Message::function, 7, Message::node},
    {Message::function, 11, Message::attribute},
    {Message::graph, 1, Message::node},
    {Message::graph, 5, Message::tensor},
    {Message::graph, 15, Message::sparse_tensor},
    {Message::node, 5, Message::attribute},
    {Message::attribute, 5, Message::tensor},
    {Message::attribute, 6, Message::graph},
    {Message::attribute, 10, Message::tensor},
    {Message::attribute, 11, Message::graph},
    {Message::attribute, 22, Message::sparse_tensor},
    {Message::attribute, 23, Message::sparse_tensor},
    {Message::sparse_tensor, 1, Message::tensor},
    {Message::sparse_tensor, 2, Message::tensor},
    {Message::tensor, 13, Message::entry},
};

std::set<std::string_view> data_locations(std::string_view model) {
  std::set<std::string_view> locations;
  for (std::vector<std::pair<Message, std::string_view>> pending{{Message::model, model}};
       !pending.empty();) {
    const Message kind = pending.back().first;
    const std::string_view encoded = pending.back().second;
    pending.pop_back();
    std::string_view key;
    std::string_view value;
    for_each_field(encoded, [&](const Field& field) {
      if (kind == Message::entry && field.number() <= 2) (field.number() == 1 ? key : value) = field.bytes();
      for (const Nesting& nesting : kNestings) {
        if (nesting.outer == kind && nesting.field == field.number())
          pending.emplace_back(nesting.inner, field.bytes());
      }
    });
    if (key == "location") locations.insert(value);
  }
  return locations;
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

bool is_copy(const fs::path& a, const fs::path& b) {
  return fs::is_regular_file(a) && fs::is_regular_file(b) &&
         map_file(a.string()).view == map_file(b.string()).view;
}

}  // namespace

void check_data_files(std::string_view model, const std::string& path, const std::string& new_path) {
  for (const std::string_view location : data_locations(model)) {
    const fs::path old_file = fs::path(path).parent_path() / location;
    const fs::path new_file = fs::path(new_path).parent_path() / location;
    if (is_same_file(old_file, new_path) || is_same_file(new_file, new_path))
      fail<InputError>("{}: this file holds the model's weights; choose another name", new_path);
    // An entry that names no file belongs to a tensor that nothing reads, or that holds its own data.
    if (!fs::exists(old_file) || is_same_file(old_file, new_file) || is_copy(old_file, new_file)) continue;
    fail<InputError>(
        "{}: from there the model would not find its weights, which are in '{}'; write it beside the source, "
        "or "
        "first copy that file to '{}'",
        new_path, old_file.string(), new_file.string());
  }
}

}  // namespace lamina::formats::onnx
