#include "runtime/call_key.h"

#include <cstring>

#include "base/dtype.h"
#include "base/error.h"

namespace lamina::runtime {
namespace {

using Tag = Key::Tag;

std::string_view text_at(const void* text, const char* name) {
  if (text == nullptr) fail<InputError>("{} must not be NULL", name);
  return static_cast<const char*>(text);
}

void add_placement(Key& key, DimSpan strides, int64_t offset, const lamina_format* format) {
  key.add_list(strides);
  key.add(offset);
  key.add(Tag::format, format != nullptr ? 1 : 0);
  if (format == nullptr) return;
  key.add_text(text_at(format->name, "a format's `name`"));
  key.add(format->block);
  key.add(format->groups);
}

void add_tensor(Key& key, const lamina_tensor& tensor) {
  if (tensor.dtype == 0) return key.add(Tag::absent);
  key.add(Tag::tensor, tensor.dtype);
  const DimSpan shape = shape_of(tensor);
  key.add_list(shape);
  add_placement(key, {tensor.strides, tensor.strides != nullptr ? shape.size() : 0}, tensor.offset,
                tensor.format);
}

/// Equal neighbours make one run: a tag, a count and a record.
void add_tensors(Key& key, std::span<const lamina_tensor> tensors) {
  constexpr size_t kHeader = 2;
  key.add(std::ssize(tensors));
  size_t previous = key.size();
  for (const lamina_tensor& tensor : tensors) {
    const size_t start = key.size();
    key.add(Tag::run);
    key.add(1);
    add_tensor(key, tensor);
    const int64_t* words = key.words().data();
    if (previous < start &&
        std::equal(words + previous + kHeader, words + start, words + start + kHeader, words + key.size())) {
      ++key[previous + 1];
      key.truncate(start);
    } else {
      previous = start;
    }
  }
}

void add_input(Key& key, const lamina_input& input) {
  key.add(Tag::input, input.kind);
  switch (input.kind) {
    case LAMINA_ABSENT: return;
    case LAMINA_TENSOR_LIST: return add_tensors(key, tensors_of(input));
    case LAMINA_INT_ARRAY: return key.add_list(integers_of(input));
    default: return add_tensor(key, as_tensor(input));
  }
}

void add_output(Key& key, const lamina_output& output) {
  key.add(Tag::output, output.is_skipped != 0 ? 1 : output.strides != nullptr ? 2 : 0);
  if (output.is_skipped != 0) return;
  key.add(output.region_rank);
  for (const lamina_slice& slice : region_of(output)) {
    key.add(slice.begin);
    key.add(slice.end);
  }
  add_placement(key, strides_of(output), output.offset, output.format);
}

template <class T>
void add_items(Key& key, const lamina_attribute& attribute, int64_t count) {
  const std::span<const T> items =
      items_of(static_cast<const T*>(attribute.values), count, "an attribute's `values`");
  if constexpr (std::is_pointer_v<T>) {
    key.add(count);
    for (const char* item : items) key.add_text(text_at(item, "an attribute's string"));
  } else {
    key.add_bytes(items.data(), items.size_bytes());
  }
}

void add_attribute(Key& key, const lamina_attribute& attribute) {
  key.add(Tag::attribute, attribute.kind);
  key.add_text(text_at(attribute.name, "an attribute's `name`"));
  switch (attribute.kind) {
    case LAMINA_ATTRIBUTE_INT: return add_items<int64_t>(key, attribute, 1);
    case LAMINA_ATTRIBUTE_FLOAT: return add_items<float>(key, attribute, 1);
    case LAMINA_ATTRIBUTE_STRING: return key.add_text(text_at(attribute.values, "an attribute's `values`"));
    case LAMINA_ATTRIBUTE_INTS: return add_items<int64_t>(key, attribute, attribute.count);
    case LAMINA_ATTRIBUTE_FLOATS: return add_items<float>(key, attribute, attribute.count);
    case LAMINA_ATTRIBUTE_STRINGS: return add_items<const char*>(key, attribute, attribute.count);
    case LAMINA_ATTRIBUTE_TENSOR: {
      const lamina_input& input =
          items_of(static_cast<const lamina_input*>(attribute.values), 1, "an attribute's `values`")[0];
      add_tensor(key, as_tensor(input));
      return add_elements(key, as_tensor(input), input.values);
    }
    default: fail<InputError>("attribute '{}' has the unknown kind {}", attribute.name, attribute.kind);
  }
}

}  // namespace

void add_settings(Key& key, const Engine& engine) {
  key.add(Tag::settings, engine.deterministic ? 1 : 0);
  key.add(engine.pool->threads());
  key.add(engine.budget.value_or(-1));
}

void add_operator(Key& key, const lamina_operator& op) {
  const std::span<const lamina_attribute> attributes =
      items_of(op.attributes, op.attribute_count, "`attributes`");
  key.add(Tag::op, static_cast<std::int32_t>(attributes.size()));
  key.add_text(text_at(op.name, "an operator's `name`"));
  for (const lamina_attribute& attribute : attributes) add_attribute(key, attribute);
}

void add_call(Key& key, const lamina_call& call) {
  const std::span<const lamina_input> inputs = inputs_of(call);
  const std::span<const lamina_output> outputs = outputs_of(call);
  key.add(Tag::call, static_cast<std::int32_t>(inputs.size()));
  for (const lamina_input& input : inputs) add_input(key, input);
  key.add(static_cast<int64_t>(call.output_count));
  key.add(std::ssize(outputs));
  for (const lamina_output& output : outputs) add_output(key, output);
  key.add(call.rank);
  key.add(call.world_size);
}

void add_values(Key& key, const lamina_call& call, InputMask deciding) {
  const std::span<const lamina_input> inputs = inputs_of(call);
  for (size_t index = 0; deciding != 0 && index < inputs.size(); ++index) {
    if (!has_input(deciding, index) || !offers_values(inputs[index])) continue;
    key.add(Tag::values, static_cast<std::int32_t>(index));
    add_elements(key, as_tensor(inputs[index]), inputs[index].values);
  }
}

void add_elements(Key& key, const lamina_tensor& tensor, const void* address) {
  const DimSpan shape = shape_of(tensor);
  const int64_t size = size_of(dtype_of(tensor.dtype));
  const int64_t count = checked_product(shape);
  if (count > 0 && address == nullptr) fail<InputError>("a tensor's `values` must not be NULL");
  key.add(count);
  // A format only permutes a dense tensor, and is in the key itself.
  for (int64_t index = 0; index < count; ++index) {
    int64_t offset = tensor.strides != nullptr ? 0 : index;
    int64_t rest = index;
    for (size_t axis = shape.size(); tensor.strides != nullptr && axis-- > 0; rest /= shape[axis])
      offset = checked_add(offset, checked_mul(rest % shape[axis], tensor.strides[axis]));
    int64_t word = 0;
    std::memcpy(&word, offset_from(address, checked_mul(checked_add(offset, tensor.offset), size)),
                static_cast<size_t>(size));
    key.add(word);
  }
}

}  // namespace lamina::runtime
