#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/storage_format.h"
#include "lamina/tensor.hpp"

namespace lamina::plan {

/// An element type that has a size, whether or not Lamina computes with it.
struct ElementType {
  std::string_view name;
  int bits = 0;
};

/// The type with ONNX's number `code`. Throws InputError if there is none, or its elements vary in size.
ElementType element_type(int64_t code);

/// Throws InputError unless elements can be this wide: 1, 2, 4, 6, 8, 16, 32, 64 or 128 bits.
void check_element_bits(int64_t bits);

/// The format of an axis order. Row-major storage has an image's name at the ranks of images.
StorageFormat order_format(const AxisOrder& order);

/// How a device stores tensors. docs/targets.md describes the file that this is read from.
struct Target {
  /// Names of storage formats. A tensor takes the first that suits its rank, or else ND.
  using Choices = std::vector<std::string>;
  /// By position. An operand beyond the end is ND.
  struct Operands {
    std::vector<Choices> inputs;
    std::vector<Choices> outputs;
  };

  /// A built-in profile, or else a file, as in TargetOptions::target. The empty name is "cpu". Throws
  /// InputError.
  static Target load(const std::string& name_or_path);
  /// Reads a profile's JSON text. Throws InputError.
  static Target parse(std::string_view json);

  /// The CPU gives each element a byte at least. Other devices pack the narrower ones.
  int bits_of(DType dtype) const;

  /// C0: how many elements of this width make a block.
  int64_t block_size(int bits) const;

  /// If not, tensors keep the axis orders that Lamina's own kernels want.
  bool has_formats() const { return !formats.empty(); }
  /// The format that the profile lists for an operand of an operator, or else the row-major one.
  StorageFormat format_of(std::string_view op, bool is_output, size_t index, int bits, int rank,
                          int64_t groups = 1) const;

  /// The room for a tensor of this stored shape. An `exact` one is neither rounded up nor padded.
  /// Throws InputError for a bad width, a negative dim or an overflow.
  int64_t tensor_bytes(int bits, DimSpan shape, bool exact = false) const;

  std::string name;
  int64_t alignment = 1;       ///< Of sizes and offsets.
  int64_t padding = 0;         ///< Bytes after each tensor.
  int64_t empty_elements = 0;  ///< How many elements an empty tensor has room for.
  int64_t default_block = 16;
  std::map<int, int64_t> blocks;  ///< By the bits of an element.
  /// By operator.
  std::map<std::string, Operands, std::less<>> formats;
  /// Elementwise operators that work in whichever format their input has.
  std::vector<std::string> any_format;
};

}  // namespace lamina::plan
