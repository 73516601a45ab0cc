#include "formats/tensorflow/messages.h"

#include <algorithm>
#include <charconv>

#include "base/dtype.h"
#include "base/error.h"
#include "formats/wire.h"

// Field numbers are those of the files in tensorflow/core/framework.

namespace lamina::formats::tensorflow {
namespace {

/// A reference type's number is this much above that of the plain type.
constexpr int64_t kReferenceOffset = 100;

int64_t plain_type(int64_t code) { return code > kReferenceOffset ? code - kReferenceOffset : code; }

std::pair<std::string_view, std::string_view> parse_entry(const Field& entry) {
  std::pair<std::string_view, std::string_view> result;
  for_each_field(entry.bytes(), [&](const Field& field) {
    if (field.number() == 1) result.first = field.bytes();
    if (field.number() == 2) result.second = field.bytes();
  });
  return result;
}

FunctionName parse_function_name(std::string_view encoded) {
  FunctionName function;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 1) function.name = field.bytes();
    if (field.number() == 2) function.attrs.push_back(parse_entry(field));
  });
  return function;
}

/// A list numbers these fields as a single value does.
void add_item(AttrValue& value, const Field& field) {
  switch (field.number()) {
    case 2: return value.strings.push_back(field.bytes());
    case 3:
    case 5: return field.append_to(value.ints);
    case 4: return field.append_to(value.floats);
    case 6: return field.append_to(value.types);
    case 7: return value.shapes.push_back(field.bytes());
    case 8: return value.tensors.push_back(field.bytes());
    default: return;
  }
}

DeclaredType parse_handle(std::string_view encoded) {
  DeclaredType type;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 1) type.dtype = dtype_of(field.integer());
    if (field.number() == 2) type.shape = parse_shape(field.bytes());
  });
  return type;
}

FunctionDef::Argument parse_argument(std::string_view encoded) {
  FunctionDef::Argument argument;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: argument.name = field.bytes(); break;
      case 3: argument.type = field.integer(); break;
      case 4: argument.type_attr = field.bytes(); break;
      case 5:
      case 6: argument.is_list |= !field.bytes().empty(); break;
      case 7: argument.handle = parse_handle(field.bytes()); break;
      default: break;
    }
  });
  return argument;
}

void add_default(FunctionDef& function, std::string_view definition) {
  std::string_view name;
  std::optional<std::string_view> value;
  for_each_field(definition, [&](const Field& field) {
    if (field.number() == 1) name = field.bytes();
    if (field.number() == 3) value = field.bytes();
  });
  if (value) function.defaults.emplace_back(name, *value);
}

void parse_signature(FunctionDef& function, std::string_view encoded) {
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: function.name = field.bytes(); break;
      case 2: function.inputs.push_back(parse_argument(field.bytes())); break;
      case 3: function.outputs.push_back(parse_argument(field.bytes())); break;
      case 4: add_default(function, field.bytes()); break;
      default: break;
    }
  });
}

void add_argument_attrs(FunctionDef& function, std::string_view entry) {
  int64_t index = 0;
  AttrMap attrs;
  for_each_field(entry, [&](const Field& field) {
    if (field.number() == 1) index = field.integer();
    if (field.number() != 2) return;
    for_each_field(field.bytes(), [&](const Field& attr) {
      if (attr.number() == 1) attrs.push_back(parse_entry(attr));
    });
  });
  if (index >= 0 && index < std::ssize(function.inputs)) function.inputs[index].attrs = std::move(attrs);
}

FunctionDef parse_function(std::string_view encoded) {
  FunctionDef function;
  std::vector<std::string_view> argument_attrs;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: parse_signature(function, field.bytes()); break;
      case 3: function.nodes.push_back(parse_node(field.bytes())); break;
      case 4: function.results.insert(parse_entry(field)); break;
      case 5: function.attrs.push_back(parse_entry(field)); break;
      case 6: function.control_results.push_back(parse_entry(field).second); break;
      case 7: argument_attrs.push_back(field.bytes()); break;
      default: break;
    }
  });
  for (const std::string_view entry : argument_attrs) add_argument_attrs(function, entry);
  return function;
}

}  // namespace

DType dtype_of(int64_t code) {
  switch (plain_type(code)) {
    case 1: return DType::float32;
    case 2: return DType::float64;
    case 3: return DType::int32;
    case 4: return DType::uint8;
    case 5: return DType::int16;
    case 6: return DType::int8;
    case 9: return DType::int64;
    case 10: return DType::boolean;
    case 14: return DType::bfloat16;
    case 17: return DType::uint16;
    case 19: return DType::float16;
    case 22: return DType::uint32;
    case 23: return DType::uint64;
    default: return DType::undefined;
  }
}

std::string type_name(int64_t code) {
  switch (plain_type(code)) {
    case kString: return "string";
    case kComplex64: return "complex64";
    case kComplex128: return "complex128";
    case kResource: return "resource";
    case kVariant: return "variant";
    default:
      return dtype_of(code) != DType::undefined ? std::string(name_of(dtype_of(code)))
                                                : text("type {}", code);
  }
}

DeclaredShape parse_shape(std::string_view encoded) {
  std::vector<DeclaredDim> dims;
  bool has_rank = true;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 3) has_rank = field.integer() == 0;
    if (field.number() != 2) return;
    dims.push_back({0, {}});
    for_each_field(field.bytes(), [&](const Field& part) {
      if (part.number() == 1) dims.back().size = std::max<int64_t>(part.integer(), -1);
    });
  });
  return has_rank ? DeclaredShape(std::move(dims)) : std::nullopt;
}

AttrValue parse_attr(std::string_view encoded) {
  AttrValue value;
  const auto add_list_item = [&](const Field& item) {
    if (item.number() == 9) value.functions.push_back(parse_function_name(item.bytes()));
    add_item(value, item);
  };
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: value.is_list = true; return for_each_field(field.bytes(), add_list_item);
      case 9: value.placeholder = field.bytes(); return;
      case 10: return value.functions.push_back(parse_function_name(field.bytes()));
      default: return add_item(value, field);
    }
  });
  std::ranges::transform(value.types, value.types.begin(), plain_type);
  return value;
}

AttrValue find_attr(const AttrMap& attrs, std::string_view name) {
  const auto found = std::ranges::find(attrs, name, &AttrMap::value_type::first);
  return found == attrs.end() ? AttrValue() : parse_attr(found->second);
}

NodeDef parse_node(std::string_view encoded) {
  NodeDef node;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: node.name = field.bytes(); break;
      case 2: node.op = field.bytes(); break;
      case 3: node.inputs.push_back(field.bytes()); break;
      case 5: node.attrs.push_back(parse_entry(field)); break;
      default: break;
    }
  });
  return node;
}

GraphDef parse_graph(std::string_view encoded) {
  GraphDef graph;
  const auto add_function = [&](const Field& field) {
    if (field.number() != 1) return;
    FunctionDef function = parse_function(field.bytes());
    const std::string_view name = function.name;
    graph.functions.emplace(name, std::move(function));
  };
  const auto read_version = [&](const Field& field) {
    if (field.number() == 1) graph.producer = field.integer();
  };
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 1) graph.nodes.push_back(parse_node(field.bytes()));
    if (field.number() == 2) for_each_field(field.bytes(), add_function);
    if (field.number() == 4) for_each_field(field.bytes(), read_version);
  });
  return graph;
}

std::pair<std::string_view, int> split_tensor_name(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  int index = 0;
  const auto [end, error] = std::from_chars(name.data() + colon + 1, name.data() + name.size(), index);
  if (error != std::errc() || end != name.data() + name.size() || index < 0) return {name, 0};
  return {name.substr(0, colon), index};
}

}  // namespace lamina::formats::tensorflow
