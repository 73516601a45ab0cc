#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/tensor.h"
#include "formats/tensorflow/messages.h"
#include "formats/wire.h"

namespace lamina::formats::tensorflow {
namespace {

/// A few bytes can declare a tensor of any size, whose last listed element repeats.
constexpr int64_t kMostRepeatedBytes = int64_t{1} << 30;

// The fields of a TensorProto.
constexpr std::uint32_t kType = 1;
constexpr std::uint32_t kShape = 2;
constexpr std::uint32_t kContent = 4;
constexpr std::uint32_t kStrings = 8;

/// The field that lists the elements of a type.
std::uint32_t list_field(int64_t code) {
  if (code == kComplex64) return 9;
  switch (dtype_of(code)) {
    case DType::float32: return 5;
    case DType::float64: return 6;
    case DType::int64: return 10;
    case DType::boolean: return 11;
    case DType::float16:
    case DType::bfloat16: return 13;
    case DType::uint32: return 16;
    case DType::uint64: return 17;
    default: return 7;
  }
}

std::string listed_elements(std::string_view encoded, int64_t code, DType dtype) {
  std::string bytes;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() != list_field(code)) return;
    if (dtype == DType::float32 || dtype == DType::float64) {
      bytes += field.items(dtype == DType::float32 ? Field::Encoding::fixed32 : Field::Encoding::fixed64);
      return;
    }
    for (std::string_view rest = field.items(Field::Encoding::varint); !rest.empty();) {
      const int64_t value = take_varint(rest);
      bytes.append(reinterpret_cast<const char*>(&value), static_cast<size_t>(size_of(dtype)));
    }
  });
  return bytes;
}

}  // namespace

Tensor read_tensor(std::string_view encoded, const Bytes& file) {
  int64_t code = 0;
  DeclaredShape declared = std::vector<DeclaredDim>();
  std::string_view content;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == kType) code = field.integer();
    if (field.number() == kShape) declared = parse_shape(field.bytes());
    if (field.number() == kContent) content = field.bytes();
  });
  const bool is_complex = code == kComplex64;
  const DType dtype = is_complex ? DType::float32 : dtype_of(code);
  if (dtype == DType::undefined) fail<UnsupportedError>("Lamina has no tensors of {}", type_name(code));
  if (!declared || declared->size() >= kMaxRank ||
      std::ranges::any_of(*declared, [](const DeclaredDim& dim) { return dim.size < 0; }))
    fail<ModelError>("a constant has no valid shape");
  std::vector<int64_t> shape;
  for (const DeclaredDim& dim : *declared) shape.push_back(dim.size);
  if (is_complex) shape.push_back(2);
  const int64_t total = byte_size(dtype, shape);
  if (total == 0) return {dtype, shape};

  const auto element = static_cast<size_t>(size_of(dtype) * (is_complex ? 2 : 1));
  std::string listed = content.empty() ? listed_elements(encoded, code, dtype) : "";
  if (content.empty() ? std::ssize(listed) > total || listed.size() % element != 0
                      : std::ssize(content) != total) {
    fail<ModelError>("a constant of shape {} has {} bytes, not {}", list_text(shape),
                     content.size() + listed.size(), total);
  }
  if (!content.empty()) return Tensor::borrow(dtype, shape, content.data(), {}, file.owner);

  if (listed.empty()) listed.resize(element);
  const bool fills = listed.size() == element;
  if (!fills && total > std::max(kMostRepeatedBytes, std::ssize(listed)))
    fail<UnsupportedError>("a constant repeats its last element up to {} bytes", total);
  Tensor stored(dtype, fills ? std::vector{static_cast<int64_t>(element) / size_of(dtype)} : shape);
  std::memcpy(stored.data(), listed.data(), listed.size());
  for (size_t at = listed.size(); at < static_cast<size_t>(byte_size(stored)); at += element)
    std::memcpy(stored.data<char>() + at, stored.data<char>() + at - element, element);
  if (!fills) return stored;
  std::vector<int64_t> strides(shape.size());
  if (is_complex) strides.back() = 1;
  return Tensor::borrow(dtype, shape, stored.data(), strides, stored.owner());
}

std::vector<std::string_view> read_strings(std::string_view encoded) {
  std::vector<std::string_view> strings;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == kStrings) strings.push_back(field.bytes());
  });
  return strings;
}

}  // namespace lamina::formats::tensorflow
