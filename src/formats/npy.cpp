#include "formats/npy.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/tensor.h"
#include "kernels/copy.h"

namespace lamina::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr TypeCode kTypeCodes[] = {
    {"b1", DType::boolean}, {"i1", DType::int8},    {"i2", DType::int16},   {"i4", DType::int32},
    {"i8", DType::int64},   {"u1", DType::uint8},   {"u2", DType::uint16},  {"u4", DType::uint32},
    {"u8", DType::uint64},  {"f2", DType::float16}, {"f4", DType::float32}, {"f8", DType::float64},
};

[[noreturn]] void fail_header() { fail<InputError>("its .npy header is damaged"); }

std::string_view skip(std::string_view rest, std::string_view characters) {
  return rest.substr(std::min(rest.find_first_not_of(characters), rest.size()));
}

/// The header is a Python dict. Returns it from the value of `key` onwards.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t position = header.find(key);
  if (position == std::string_view::npos) fail_header();
  return skip(skip(header.substr(position + key.size()), "'\""), ": ");
}

std::string_view parse_descr(std::string_view value) {
  if (value.starts_with('[')) fail<InputError>("it holds a structured array, which is not a tensor");
  const size_t end = value.find_first_of("'\"", 1);
  if (end == std::string_view::npos || end < 2) fail_header();
  return value.substr(1, end - 1);
}

DType dtype_of(std::string_view descr) {
  for (const TypeCode& type : kTypeCodes) {
    if (type.code == skip(descr, "<>|=")) return type.dtype;
  }
  // This is how NumPy saves the types of ml_dtypes, and it does not say which one.
  if (descr.ends_with("V1") || descr.ends_with("V2") || descr.ends_with("f1")) {
    fail<InputError>(
        "its dtype '{}' is just bytes; save a bfloat16, float8, 4-bit or 2-bit array as an ONNX .pb tensor",
        descr);
  }
  fail<InputError>("its dtype '{}' is not supported; use a float, integer or bool array", descr);
}

std::vector<int64_t> parse_shape(std::string_view rest) {
  if (!rest.starts_with('(')) fail_header();
  std::vector<int64_t> shape;
  // Python 2 wrote long integers with an L.
  for (rest = skip(rest, "( "); !rest.starts_with(')'); rest = skip(rest, "L, ")) {
    int64_t dim = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), dim);
    if (error != std::errc() || dim < 0) fail_header();
    shape.push_back(dim);
    rest.remove_prefix(static_cast<size_t>(end - rest.data()));
  }
  return shape;
}

std::vector<int64_t> column_major_strides(DimSpan shape) {
  const Dims strides = row_major_strides(Dims(shape.rbegin(), shape.rend()));
  return {strides.rbegin(), strides.rend()};
}

Tensor with_bytes_swapped(const Tensor& tensor) {
  const Tensor copy(tensor.dtype(), tensor.shape());
  const int64_t width = size_of(tensor.dtype());
  const int64_t bytes = byte_size(tensor);
  for (int64_t offset = 0; offset < bytes; offset += width) {
    const char* element = tensor.data<char>() + offset;
    std::reverse_copy(element, element + width, copy.data<char>() + offset);
  }
  return Tensor::borrow(tensor.dtype(), tensor.shape(), copy.data(), tensor.strides(), copy.owner());
}

/// Removes everything before the elements from `rest`, and returns the header among it.
std::string_view take_header(std::string_view& rest) {
  const auto take = [&](size_t count) {
    if (rest.size() < count) fail<InputError>("it is truncated inside its .npy header");
    const std::string_view front = rest.substr(0, count);
    rest.remove_prefix(count);
    return front;
  };
  if (rest.empty()) fail<InputError>("the file is empty");
  if (rest.starts_with("PK")) fail<InputError>("this is a .npz archive; read it with load_arrays");
  if (!is_npy(rest)) fail<InputError>("this is not a .npy file; write one with numpy.save");
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail<InputError>("version {} of the .npy format is not supported", version);
  std::uint32_t length = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof length);
  return take(length);
}

}  // namespace

bool is_npy(std::string_view contents) { return contents.starts_with(kMagic); }

Tensor parse_npy(const Bytes& file) {
  std::string_view elements = file.view;
  const std::string_view header = take_header(elements);
  const std::string_view descr = parse_descr(value_of(header, "descr"));
  const DType dtype = dtype_of(descr);
  const std::vector<int64_t> shape = parse_shape(value_of(header, "shape"));
  if (const int64_t needed = byte_size(dtype, shape); needed > std::ssize(elements)) {
    fail<InputError>("it is truncated: {} {} needs {} bytes, but it has {}", name_of(dtype), list_text(shape),
                     needed, elements.size());
  }
  std::vector<int64_t> strides;
  if (value_of(header, "fortran_order").starts_with("True")) strides = column_major_strides(shape);
  const Tensor tensor = Tensor::borrow(dtype, shape, elements.data(), std::move(strides), file.owner);
  if (descr.starts_with('>')) return with_bytes_swapped(tensor);
  return is_aligned(tensor) ? tensor : kernels::contiguous(tensor);
}

std::string npy_header(const Tensor& tensor) {
  const TypeCode* type = std::find_if(std::begin(kTypeCodes), std::end(kTypeCodes),
                                      [&](const TypeCode& entry) { return entry.dtype == tensor.dtype(); });
  if (type == std::end(kTypeCodes)) {
    fail<UnsupportedError>("the .npy format has no dtype {}; take this tensor from Python or C++",
                           name_of(tensor.dtype()));
  }
  std::string dims;
  for (const int64_t dim : tensor.shape()) dims += text("{}, ", dim);
  std::string dict = text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                          size_of(tensor.dtype()) == 1 ? '|' : '<', type->code, dims);
  // The magic, the version and the length come first; the elements start on a multiple of 64.
  const int64_t prefix = std::ssize(kMagic) + 4;
  dict.resize(static_cast<size_t>(round_up(prefix + std::ssize(dict) + 1, 64) - prefix - 1), ' ');
  dict += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(dict.size() & 0xff),
                                     static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic).append(version_and_length, sizeof version_and_length) + dict;
}

}  // namespace lamina::formats
