#pragma once

#include "kernels/dense/weights.h"
#include "kernels/view.h"

namespace lamina::kernels {

/// The form of a matrix of 2-, 4- or 8-bit weights with a scale for each block of the depth in each column.
///
/// It is packed in *slabs* of kColumns columns. A slab has the weights as 32-bit words, by word of the depth
/// and then by column; after them the scales, by block and then by column; and likewise any zero points.
struct BlockFormat {
  static constexpr int64_t kColumns = 64;
  enum class Zeros : std::uint8_t { middle, integers, floats };

  int64_t depth = 0;
  int64_t columns = 0;
  int64_t block = 32;  ///< A whole number of words.
  int bits = 4;
  Zeros zeros = Zeros::middle;

  int64_t blocks() const { return ceil_div(depth, block); }
  int64_t block_words() const { return block * bits / 32; }
  // Within a slab, in bytes.
  int64_t scales_offset() const { return checked_mul(blocks() * block_words(), 4 * kColumns); }
  int64_t zeros_offset() const { return scales_offset() + blocks() * 4 * kColumns; }
  int64_t slab_bytes() const {
    return zeros_offset() + blocks() * kColumns *
                                (zeros == Zeros::floats     ? 4
                                 : zeros == Zeros::integers ? 1
                                                            : 0);
  }
  int64_t slabs() const { return ceil_div(columns, kColumns); }
  int64_t bytes() const { return checked_mul(slabs(), slab_bytes()); }
};

/// The weights as MatMulNBits has them: a row for each column, with any strides and alignment.
struct BlockWeights {
  View fields;  ///< Bytes, the first field in the lowest bits.
  View scales;  ///< float32.
  View zeros;   ///< Absent, float32, or bytes of fields.
};

/// Reads only `columns`, and sets the slab's others to zero.
void pack_slab(const BlockFormat& format, const BlockWeights& weights, int64_t slab, Interval columns,
               std::byte* to);

/// Writes some columns of a slab, whole panels of them, as the float panels of `PackedWeights`.
void expand_slab(const BlockFormat& format, const std::byte* slab, Interval columns, float* panels);

/// Lays out a row of A for `multiply_slab`, in `prepared_floats` floats.
void prepare_row(const BlockFormat& format, const float* row, int64_t step, float* prepared);
inline int64_t prepared_floats(const BlockFormat& format) {
  return checked_mul(format.blocks(), format.block + 1);
}

/// One row times all the columns of a slab, whose weights are expanded only in registers.
void multiply_slab(const BlockFormat& format, const std::byte* slab, const float* prepared, float* sums);

}  // namespace lamina::kernels
