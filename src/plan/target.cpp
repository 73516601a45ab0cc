#include "plan/target.h"

#include <array>

#include "base/dtype.h"
#include "base/error.h"

namespace lamina::plan {
namespace {

/// By ONNX's number. Those without a width are `undefined` and `string`.
constexpr std::array<ElementType, 27> kElementTypes = {{
    {"undefined", 0},      {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},
}};

}  // namespace

ElementType element_type(int64_t code) {
  if (code < 0 || code >= std::ssize(kElementTypes))
    fail<InputError>("{} is not the number of a dtype; the last is {}", code, kElementTypes.size() - 1);
  const ElementType type = kElementTypes[code];
  if (type.bits == 0) fail<InputError>("a tensor of dtype {} ({}) has no fixed size", code, type.name);
  return type;
}

void check_element_bits(int64_t bits) {
  constexpr std::array<int64_t, 9> kWidths = {1, 2, 4, 6, 8, 16, 32, 64, 128};
  if (std::find(kWidths.begin(), kWidths.end(), bits) == kWidths.end())
    fail<InputError>("an element cannot have {} bits; the widths are {}", bits, list_text(kWidths));
}

StorageFormat order_format(const AxisOrder& order) {
  const int rank = static_cast<int>(order.size());
  if ((rank != 4 && rank != 5) || order != row_major_order(rank)) return StorageFormat::permuted(order);
  return StorageFormat::named(rank == 4 ? "NCHW" : "NCDHW", rank);
}

int Target::bits_of(DType dtype) const {
  return name == "cpu" ? static_cast<int>(8 * size_of(dtype))
                       : kElementTypes[static_cast<size_t>(dtype)].bits;
}

int64_t Target::block_size(int bits) const {
  const auto found = blocks.find(bits);
  return found == blocks.end() ? default_block : found->second;
}

StorageFormat Target::format_of(std::string_view op, bool is_output, size_t index, int bits, int rank,
                                int64_t groups) const {
  if (const auto found = formats.find(op); found != formats.end()) {
    const std::vector<Choices>& operands = is_output ? found->second.outputs : found->second.inputs;
    for (size_t choice = 0; index < operands.size() && choice < operands[index].size(); ++choice) {
      const std::string& format = operands[index][choice];
      if (StorageFormat::takes_rank(format, rank))
        return StorageFormat::named(format, rank, block_size(bits), groups);
    }
  }
  return order_format(row_major_order(rank));
}

int64_t Target::tensor_bytes(int bits, DimSpan shape, bool exact) const {
  check_element_bits(bits);
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; }))
    fail<InputError>("the shape {} has a negative dim", list_text(shape));
  const int64_t product = checked_product(shape);
  const int64_t count = product == 0 ? empty_elements : product;
  // Eight elements fill whole bytes. The number of bits could overflow where that of bytes does not.
  const int64_t bytes = checked_add(checked_mul(count / 8, bits), ceil_div(count % 8 * bits, 8));
  return exact ? bytes : checked_add(round_up(bytes, alignment), padding);
}

}  // namespace lamina::plan
