#include "formats/onnx/tensor_reader.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/narrow.h"
#include "base/tensor.h"
#include "formats/onnx/messages.h"
#include "formats/wire.h"

namespace lamina::formats::onnx {
namespace {

/// A sparse tensor is the only one that can be far larger than its file.
constexpr int64_t kMaxSparseBytes = int64_t{2} << 30;

struct TensorMessage {
  int64_t dtype = 0;
  std::vector<int64_t> shape;
  std::optional<std::string_view> raw;
  std::vector<Field> typed;
  std::vector<std::string_view> external_entries;
  bool is_external = false;
};

TensorMessage parse_tensor(std::string_view encoded) {
  TensorMessage tensor;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 1: field.append_to(tensor.shape); break;
      case 2: tensor.dtype = field.integer(); break;
      case 3: fail<UnsupportedError>("tensors in segments are not supported");
      case 4:
      case 5:
      case 7:
      case 10:
      case 11: tensor.typed.push_back(field); break;
      case 9: tensor.raw = field.bytes(); break;
      case 13: tensor.external_entries.push_back(field.bytes()); break;
      case 14: tensor.is_external = field.integer() == 1; break;
      default: break;
    }
  });
  return tensor;
}

int64_t checked_byte_size(DType dtype, DimSpan shape) {
  if (shape.size() > kMaxRank) {
    fail<UnsupportedError>("its rank {} is above the limit of {}", shape.size(), kMaxRank);
  }
  for (const int64_t dim : shape) {
    if (dim < 0) fail<ModelError>("its shape {} has a negative dim", list_text(shape));
  }
  try {
    return byte_size(dtype, shape);
  } catch (const Overflow&) {
    fail<ModelError>("its shape {} is too large to exist", list_text(shape));
  }
}

void check_amount(DType dtype, DimSpan shape, int64_t needed, int64_t present, std::string_view unit) {
  if (needed == present) return;
  fail<ModelError>("{} {} needs {} {}, but it has {}", name_of(dtype), list_text(shape), needed, unit,
                   present);
}

/// The number of the typed field that holds this dtype, and how each element is encoded there.
std::pair<std::uint32_t, Field::Encoding> typed_field_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return {4, Field::Encoding::fixed32};
    case DType::float64: return {10, Field::Encoding::fixed64};
    case DType::int64: return {7, Field::Encoding::varint};
    case DType::uint32:
    case DType::uint64: return {11, Field::Encoding::varint};
    default: return {5, Field::Encoding::varint};
  }
}

Tensor join_floats(DType dtype, const std::vector<int64_t>& shape, std::span<const std::string_view> pieces,
                   const std::shared_ptr<const void>& owner) {
  int64_t bytes = 0;
  for (const std::string_view piece : pieces) bytes += std::ssize(piece);
  check_amount(dtype, shape, byte_size(dtype, shape), bytes, "bytes");
  if (bytes == 0) return {dtype, shape};
  if (pieces.size() == 1) return Tensor::borrow(dtype, shape, pieces[0].data(), {}, owner);
  Tensor tensor(dtype, shape);
  char* next = tensor.data<char>();
  for (const std::string_view piece : pieces) next += piece.copy(next, piece.size());
  return tensor;
}

/// The 16-bit floats are stored as their bits, so every dtype is the low bytes of its varint.
Tensor decode_varints(DType dtype, const std::vector<int64_t>& shape,
                      std::span<const std::string_view> pieces) {
  int64_t count = 0;
  for (const std::string_view piece : pieces) {
    for (const char byte : piece) count += (byte & 0x80) == 0 ? 1 : 0;
  }
  check_amount(dtype, shape, checked_product(shape), count, "elements");
  Tensor tensor(dtype, shape);
  char* next = tensor.data<char>();
  for (std::string_view rest : pieces) {
    for (; !rest.empty(); next += size_of(dtype)) {
      int64_t value = take_varint(rest);
      if (dtype == DType::boolean) value = value != 0 ? 1 : 0;
      std::memcpy(next, &value, static_cast<size_t>(size_of(dtype)));
    }
  }
  return tensor;
}

/// Gives each element a byte of its own. The first one of a packed byte is in its lowest bits.
Tensor unpack(const Tensor& packed, DType dtype, const std::vector<int64_t>& shape) {
  const int bits = packed_bits(dtype);
  const unsigned mask = (1U << bits) - 1;
  Tensor tensor(dtype, shape);
  const auto* source = packed.data<std::uint8_t>();
  auto* target = tensor.data<std::uint8_t>();
  const auto count = static_cast<std::uint64_t>(tensor.size());
  for (std::uint64_t index = 0, bit = 0; index < count; ++index, bit += bits) {
    target[index] = static_cast<std::uint8_t>((source[bit / 8] >> (bit % 8)) & mask);
  }
  return tensor;
}

/// The elements of a tensor whose dtype fills whole bytes.
Tensor read_elements(TensorMessage message, DType dtype, ExternalData& external,
                     const std::shared_ptr<const void>& owner) {
  if (message.is_external || (message.raw && !message.raw->empty())) {
    const int64_t bytes = byte_size(dtype, message.shape);
    Bytes data =
        message.is_external ? external.find(message.external_entries, bytes) : Bytes{*message.raw, owner};
    check_amount(dtype, message.shape, bytes, std::ssize(data.view), "bytes");
    return Tensor::borrow(dtype, std::move(message.shape), data.view.data(), {}, std::move(data.owner));
  }
  const auto [number, encoding] = typed_field_of(dtype);
  std::vector<std::string_view> pieces;
  for (const Field& field : message.typed) {
    if (field.number() == number) pieces.push_back(field.items(encoding));
  }
  return encoding == Field::Encoding::varint ? decode_varints(dtype, message.shape, pieces)
                                             : join_floats(dtype, message.shape, pieces, owner);
}

/// The row-major position of each value of a sparse tensor.
std::vector<int64_t> sparse_positions(const Tensor& indices, int64_t count, DimSpan shape) {
  const bool is_flat = indices.shape() == std::vector<int64_t>{count};
  if (indices.dtype() != DType::int64 ||
      (!is_flat && indices.shape() != std::vector<int64_t>{count, std::ssize(shape)})) {
    fail<ModelError>("its indices must be int64, of shape [{0}] or [{0}, {1}]", count, shape.size());
  }
  const Dims limits = is_flat ? Dims{checked_product(shape)} : Dims(shape);
  const std::vector<int64_t> coordinates = to_ints(indices);
  std::vector<int64_t> positions(static_cast<size_t>(count));
  auto next = coordinates.begin();
  for (int64_t& position : positions) {
    for (const int64_t limit : limits) {
      const int64_t index = *next++;
      if (index < 0 || index >= limit) {
        fail<ModelError>("its index {} is outside the shape {}", index, list_text(shape));
      }
      position = position * limit + index;
    }
  }
  return positions;
}

}  // namespace

Tensor TensorReader::dense(std::string_view encoded) {
  TensorMessage message = parse_tensor(encoded);
  const DType dtype = parse_dtype(message.dtype);
  const int64_t bytes = checked_byte_size(dtype, message.shape);
  if (!is_narrow(dtype) || packed_bits(dtype) == 8) {
    return read_elements(std::move(message), dtype, external_, owner_);
  }
  const std::vector<int64_t> shape = std::exchange(message.shape, {ceil_div(bytes, 8 / packed_bits(dtype))});
  try {
    return unpack(read_elements(std::move(message), DType::uint8, external_, owner_), dtype, shape);
  } catch (const Error&) {
    rethrow_with_context(text("{} {}, packed in bytes", name_of(dtype), list_text(shape)));
  }
}

Tensor TensorReader::sparse(std::string_view encoded) {
  Tensor values;
  Tensor indices;
  std::vector<int64_t> shape;
  for_each_field(encoded, [&](const Field& field) {
    if (field.number() == 1) values = dense(field.bytes());
    if (field.number() == 2) indices = dense(field.bytes());
    if (field.number() == 3) field.append_to(shape);
  });
  if (values.shape().size() != 1) fail<ModelError>("a sparse tensor needs a list of values");
  const int64_t bytes = checked_byte_size(values.dtype(), shape);
  if (bytes > kMaxSparseBytes) {
    fail<UnsupportedError>("it takes {} with its zeros; the limit for a sparse tensor is {}",
                           bytes_text(bytes), bytes_text(kMaxSparseBytes));
  }
  std::vector<int64_t> positions;
  if (values.size() > 0) positions = sparse_positions(indices, values.size(), shape);
  Tensor tensor(values.dtype(), shape);
  std::fill_n(tensor.data<char>(), bytes, 0);
  const int64_t width = size_of(values.dtype());
  for (int64_t index = 0; index < values.size(); ++index) {
    std::copy_n(values.data<char>() + index * width, width, tensor.data<char>() + positions[index] * width);
  }
  return tensor;
}

std::optional<Attribute> read_attribute(std::string_view encoded, TensorReader& tensors) {
  std::optional<Attribute> single;
  std::vector<float> floats;
  std::vector<int64_t> ints;
  std::vector<std::string> strings;
  int64_t kind = 0;
  for_each_field(encoded, [&](const Field& field) {
    switch (field.number()) {
      case 2: single = field.real(); break;
      case 3: single = field.integer(); break;
      case 4: single = std::string(field.bytes()); break;
      case 5: single = tensors.dense(field.bytes()); break;
      case 7: field.append_to(floats); break;
      case 8: field.append_to(ints); break;
      case 9: strings.emplace_back(field.bytes()); break;
      case 14: single = static_cast<int64_t>(parse_type(field.bytes()).dtype); break;
      case 20: kind = field.integer(); break;
      case 22: single = tensors.sparse(field.bytes()); break;
      default: break;
    }
  });
  // The oldest files do not state the kind, and some writers leave out a value that is zero or empty.
  if (kind == 6 || !floats.empty()) return floats;
  if (kind == 7 || !ints.empty()) return ints;
  if (kind == 8 || !strings.empty()) return strings;
  if (single) return single;
  if (kind == 1) return 0.0F;
  if (kind == 2) return int64_t{0};
  if (kind == 3) return std::string();
  return std::nullopt;
}

}  // namespace lamina::formats::onnx
