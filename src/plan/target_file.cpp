// Target profiles as JSON.

#include <bit>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <system_error>

#include "base/error.h"
#include "base/mapped_file.h"
#include "plan/target.h"

namespace lamina::plan {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kCpu = R"({"name": "cpu"})";

constexpr std::string_view kAscend = R"({
  "name": "ascend",
  "alignment": 32,
  "padding": 32,
  "empty_elements": 1,
  "blocks": {"default": 16, "8": 32, "4": 64},
  "formats": {
    "Conv": {"inputs": [["NC1HWC0", "NDC1HWC0"], "FRACTAL_Z"], "outputs": [["NC1HWC0", "NDC1HWC0"]]},
    "ConvTranspose": {"inputs": [["NC1HWC0", "NDC1HWC0"], "FRACTAL_Z"], "outputs": [["NC1HWC0", "NDC1HWC0"]]},
    "MaxPool": {"inputs": [["NC1HWC0", "NDC1HWC0"]], "outputs": [["NC1HWC0", "NDC1HWC0"]]},
    "AveragePool": {"inputs": [["NC1HWC0", "NDC1HWC0"]], "outputs": [["NC1HWC0", "NDC1HWC0"]]},
    "MatMul": {"inputs": ["FRACTAL_NZ", "FRACTAL_NZ"], "outputs": ["FRACTAL_NZ"]}
  },
  "any_format": ["Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "Erf", "Gelu"]
})";

constexpr int64_t kMostBytes = 1 << 20;
constexpr int64_t kMostElements = 1 << 16;
constexpr int kDeepest = 8;

[[noreturn]] void refuse(const std::string& where, std::string_view expected, const Json& value) {
  const std::string found = value.is_structured() ? text("an {}", value.type_name()) : value.dump();
  fail<InputError>("{} must be {}, not {}", where, expected, found);
}

const Json::object_t& object_of(const Json& value, const std::string& where) {
  if (!value.is_object()) refuse(where, "an object", value);
  return value.get_ref<const Json::object_t&>();
}

int64_t integer_of(const Json& value, const std::string& where, int64_t min, int64_t max) {
  if (!value.is_number_unsigned() || value.get<int64_t>() < min || value.get<int64_t>() > max)
    refuse(where, text("an integer from {} to {}", min, max), value);
  return value.get<int64_t>();
}

std::string name_in(const Json& value, const std::string& where) {
  if (!value.is_string() || value.get_ref<const std::string&>().empty()) refuse(where, "a name", value);
  return value.get<std::string>();
}

/// Reads each item of an array with `read(item, where)`.
template <class Read>
auto list_of(const Json& value, const std::string& where, Read read) {
  if (!value.is_array()) refuse(where, "an array", value);
  std::vector<decltype(read(value, where))> items;
  for (const Json& item : value) items.push_back(read(item, text("{}[{}]", where, items.size())));
  return items;
}

std::string format_in(const Json& value, const std::string& where) {
  const std::vector<std::string> names = StorageFormat::names();
  std::string name = name_in(value, where);
  if (std::find(names.begin(), names.end(), name) == names.end())
    refuse(where, "one of " + join(names), value);
  return name;
}

Target::Choices choices_of(const Json& value, const std::string& where) {
  return value.is_array() ? list_of(value, where, format_in) : Target::Choices{format_in(value, where)};
}

Target::Operands operands_of(const Json& value, const std::string& where) {
  Target::Operands operands;
  for (const auto& [key, list] : object_of(value, where)) {
    if (key != "inputs" && key != "outputs")
      fail<InputError>("{} has the unknown key '{}'; the keys are inputs, outputs", where, key);
    (key == "inputs" ? operands.inputs : operands.outputs) =
        list_of(list, text("{}.{}", where, key), choices_of);
  }
  return operands;
}

void read_blocks(const Json& value, Target& target) {
  for (const auto& [key, size] : object_of(value, "blocks")) {
    const int64_t block = integer_of(size, "blocks." + key, 1, kMostElements);
    if (key == "default") {
      target.default_block = block;
      continue;
    }
    int bits = 0;
    std::from_chars(key.data(), key.data() + key.size(), bits);
    if (std::to_string(bits) != key)
      fail<InputError>("a key of blocks must be 'default' or the bits of an element, not '{}'", key);
    check_element_bits(bits);
    target.blocks[bits] = block;
  }
}

void read_field(const std::string& key, const Json& value, Target& target) {
  if (key == "name") {
    target.name = name_in(value, key);
  } else if (key == "alignment") {
    target.alignment = integer_of(value, key, 1, kMostBytes);
    if (!std::has_single_bit(value.get<std::uint64_t>())) refuse(key, "a power of two", value);
  } else if (key == "padding") {
    target.padding = integer_of(value, key, 0, kMostBytes);
  } else if (key == "empty_elements") {
    target.empty_elements = integer_of(value, key, 0, kMostElements);
  } else if (key == "blocks") {
    read_blocks(value, target);
  } else if (key == "formats") {
    for (const auto& [op, operands] : object_of(value, key))
      target.formats[op] = operands_of(operands, "formats." + op);
  } else if (key == "any_format") {
    target.any_format = list_of(value, key, name_in);
  } else {
    fail<InputError>(
        "the key '{}' is unknown; the keys are name, alignment, padding, empty_elements, blocks, formats, "
        "any_format",
        key);
  }
}

/// The parser alone would let the last of two equal keys win.
Json parse_strictly(std::string_view json) {
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > kDeepest) fail<InputError>("it is nested more than {} deep", kDeepest);
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(value.get<std::string>()).second)
      fail<InputError>("the key {} appears twice", value.dump());
    return true;
  };
  try {
    return Json::parse(json, check);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail<InputError>("it is not valid JSON:{}", message.substr(message.find(']') + 1));
  }
}

}  // namespace

Target Target::parse(std::string_view json) {
  const Json document = parse_strictly(json);
  Target target;
  for (const auto& [key, value] : object_of(document, "a profile")) read_field(key, value, target);
  if (target.name.empty()) fail<InputError>("the key 'name' is missing");
  for (const std::string& op : target.any_format) {
    if (target.formats.contains(op)) fail<InputError>("{} is in both formats and any_format", op);
  }
  return target;
}

Target Target::load(const std::string& name_or_path) {
  if (name_or_path.empty() || name_or_path == "cpu") return parse(kCpu);
  if (name_or_path == "ascend") return parse(kAscend);
  try {
    return parse(map_file(name_or_path).view);
  } catch (const std::system_error& error) {
    fail<InputError>("target '{}' is neither built in (cpu, ascend) nor a file that can be read: {}",
                     name_or_path, error.code().message());
  } catch (const Error&) {
    rethrow_with_context(text("target profile '{}'", name_or_path));
  }
}

}  // namespace lamina::plan
