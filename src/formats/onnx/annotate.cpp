#include "formats/onnx/annotate.h"

#include <protozero/pbf_writer.hpp>
#include <system_error>
#include <unordered_set>

#include "base/atomic_file.h"
#include "base/error.h"
#include "formats/onnx/data_files.h"
#include "formats/onnx/messages.h"
#include "formats/splice.h"

namespace lamina::formats::onnx {
namespace {

// Field numbers of onnx.proto.
constexpr std::uint32_t kModelGraph = 7;
constexpr std::uint32_t kGraphNode = 1, kGraphInput = 11, kGraphValueInfo = 13;
constexpr std::uint32_t kNodeOutput = 2, kNodeAttribute = 5;
constexpr std::uint32_t kAttributeName = 1, kAttributeGraph = 6;
constexpr std::uint32_t kValueName = 1, kValueType = 2;
constexpr std::uint32_t kTypeTensor = 1, kTypeSequence = 4, kTypeMap = 5, kTypeSparse = 8, kTypeOptional = 9;
constexpr std::uint32_t kElementType = 1, kTensorShape = 2, kShapeDim = 1, kDimValue = 1, kDimParam = 2;

std::vector<std::string_view> fields(std::string_view message, std::uint32_t number) {
  std::vector<std::string_view> found;
  for_each_raw_field(message, [&](const RawField& field) {
    if (field.number == number) found.push_back(field.payload);
  });
  return found;
}

/// Empty if there is none.
std::string_view last_field(std::string_view message, std::uint32_t number) {
  const std::vector<std::string_view> found = fields(message, number);
  return found.empty() ? std::string_view() : found.back();
}

std::string without(std::string_view message, std::initializer_list<std::uint32_t> numbers) {
  std::string rest;
  for_each_raw_field(message, [&](const RawField& field) {
    if (std::find(numbers.begin(), numbers.end(), field.number) == numbers.end()) rest += field.whole;
  });
  return rest;
}

std::string with(std::string message, std::uint32_t number, const std::string& payload) {
  protozero::pbf_writer(message).add_bytes(number, payload);
  return message;
}

// Each of these starts from the old message, so that denotations and descriptions stay.

std::string encode_shape(std::string_view old, std::span<const std::optional<DeclaredDim>> dims) {
  std::vector<std::string_view> old_dims = fields(old, kShapeDim);
  if (old_dims.size() != dims.size()) old_dims.assign(dims.size(), {});
  std::string shape;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const std::optional<DeclaredDim>& dim = dims[axis];
    std::string encoded = dim ? without(old_dims[axis], {kDimValue, kDimParam}) : std::string(old_dims[axis]);
    if (dim && dim->size >= 0) protozero::pbf_writer(encoded).add_int64(kDimValue, dim->size);
    if (dim && !dim->name.empty()) protozero::pbf_writer(encoded).add_string(kDimParam, dim->name);
    shape = with(std::move(shape), kShapeDim, encoded);
  }
  return shape;
}

std::string encode_type(std::string_view old, TypeNote note) {
  const std::uint32_t kind = note.is_optional   ? kTypeOptional
                             : note.is_sequence ? kTypeSequence
                                                : kTypeTensor;
  const std::string_view old_inner = last_field(old, kind);
  std::string inner;
  if (kind == kTypeTensor) {
    protozero::pbf_writer(inner).add_int32(kElementType, static_cast<int>(note.dtype));
    inner =
        with(std::move(inner), kTensorShape, encode_shape(last_field(old_inner, kTensorShape), note.dims));
  } else {
    (note.is_optional ? note.is_optional : note.is_sequence) = false;
    inner = with({}, kElementType, encode_type(last_field(old_inner, kElementType), std::move(note)));
  }
  return with(without(old, {kTypeTensor, kTypeSequence, kTypeMap, kTypeSparse, kTypeOptional}), kind, inner);
}

/// The type without its dims. The checker wants the rank of a model's outputs, and ONNX Runtime that of a
/// loop's trip number.
std::string forget_dims(std::string_view type, bool keeps_rank, int depth = 0) {
  if (depth > kMaxNesting) fail<UnsupportedError>("a type nests more than {} deep", kMaxNesting);
  for (const std::uint32_t kind : {kTypeSequence, kTypeOptional}) {
    const std::string_view element = last_field(last_field(type, kind), kElementType);
    if (!element.empty())
      return with(without(type, {kind}), kind,
                  with({}, kElementType, forget_dims(element, false, depth + 1)));
  }
  const std::string_view tensor = last_field(type, kTypeTensor);
  const std::vector<std::string_view> shapes = fields(tensor, kTensorShape);
  if (shapes.empty()) return std::string(type);
  std::string inner = without(tensor, {kTensorShape});
  if (keeps_rank) {
    const std::vector<std::optional<DeclaredDim>> blanks(fields(shapes.back(), kShapeDim).size(),
                                                         DeclaredDim{});
    inner = with(std::move(inner), kTensorShape, encode_shape(shapes.back(), blanks));
  }
  return with(without(type, {kTypeTensor}), kTypeTensor, inner);
}

/// Passes each field with this number to `change`, which adds it to the result or returns false to keep it.
Splice edit(std::string_view message, std::uint32_t number,
            FunctionRef<bool(std::string_view, Splice&)> change) {
  Splice result;
  for_each_raw_field(message, [&](const RawField& field) {
    if (field.number != number || !change(field.payload, result)) result.keep(field.whole);
  });
  return result;
}

class GraphWriter {
 public:
  GraphWriter(const GraphNotes& notes, bool keeps_other_dims, bool is_main)
      : notes_(notes), keeps_other_dims_(keeps_other_dims), is_main_(is_main) {}

  Splice write(std::string_view graph) && {
    for_each_raw_field(graph, [&](const RawField& field) {
      if (field.number == kGraphNode) {
        result_.add_message(kGraphNode, node(field.payload));
      } else if (field.number >= kGraphInput && field.number <= kGraphValueInfo) {
        add_entry(field);
      } else {
        result_.keep(field.whole);
      }
    });
    for (const std::string_view name : computed_) {
      const auto note = notes_.values.find(name);
      if (note == notes_.values.end() || listed_.contains(name)) continue;
      result_.add_bytes(kGraphValueInfo, with(with({}, kValueName, std::string(name)), kValueType,
                                              encode_type({}, note->second)));
    }
    return std::move(result_);
  }

 private:
  void add_entry(const RawField& field) {
    const std::string_view name = last_field(field.payload, kValueName);
    const std::string_view type = last_field(field.payload, kValueType);
    listed_.insert(name);
    const auto& notes = field.number == kGraphInput ? notes_.inputs : notes_.values;
    const auto note = notes.find(name);
    const bool stays = keeps_other_dims_ || type.empty() || (is_main_ && field.number == kGraphInput);
    if (note == notes.end() && stays) return result_.keep(field.whole);
    const std::string changed = note != notes.end() ? encode_type(type, note->second)
                                                    : forget_dims(type, field.number != kGraphValueInfo);
    result_.add_bytes(field.number, with(without(field.payload, {kValueType}), kValueType, changed));
  }

  Splice node(std::string_view message) {
    const size_t first = computed_.size();
    for (const std::string_view output : fields(message, kNodeOutput)) {
      if (!output.empty()) computed_.push_back(output);
    }
    const auto notes =
        first < computed_.size() ? notes_.subgraphs.find(computed_[first]) : notes_.subgraphs.end();
    size_t count = 0;
    return edit(message, kNodeAttribute, [&](std::string_view attribute, Splice& node) {
      if (notes == notes_.subgraphs.end() || fields(attribute, kAttributeGraph).empty()) return false;
      const std::string_view name = last_field(attribute, kAttributeName);
      const size_t index = name == "then_branch" ? 0 : name == "else_branch" ? 1 : count++;
      if (index >= notes->second.size()) return false;
      node.add_message(
          kNodeAttribute, edit(attribute, kAttributeGraph, [&](std::string_view graph, Splice& into) {
            into.add_message(kAttributeGraph,
                             GraphWriter(notes->second[index], keeps_other_dims_, false).write(graph));
            return true;
          }));
      return true;
    });
  }

  const GraphNotes& notes_;
  bool keeps_other_dims_;
  bool is_main_;
  Splice result_;
  std::vector<std::string_view> computed_;
  std::unordered_set<std::string_view> listed_;
};

}  // namespace

void write_annotated(std::string_view source, const std::string& source_path, const ModelNotes& notes,
                     const std::string& path) {
  const Splice model = edit(source, kModelGraph, [&](std::string_view graph, Splice& into) {
    into.add_message(kModelGraph, GraphWriter(notes.graph, notes.keeps_other_dims, true).write(graph));
    return true;
  });
  try {
    check_data_files(source, source_path, path);
    write_file_atomically(path, model.pieces());
  } catch (const std::system_error& error) {
    fail<Error>("{}: cannot write the model: {}", path, error.code().message());
  }
}

}  // namespace lamina::formats::onnx
