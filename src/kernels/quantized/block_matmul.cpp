#include "kernels/quantized/block_matmul.h"

#include "kernels/dense/matmul.h"
#include "kernels/dense/scratch_arrays.h"
#include "kernels/dense/strip.h"
#include "kernels/rows.h"

namespace lamina::kernels {
namespace {

constexpr int64_t kColumns = BlockFormat::kColumns;
constexpr int64_t kFewRows = 4;
/// Expanded panels should stay in the L2 cache.
constexpr int64_t kExpandedFloats = int64_t{64} << 10;

struct Room : ScratchArrays {
  Room(const BlockFormat& format, bool packed, DimSpan y_shape, BoxSpan box)
      : has_few_rows(checked_product(y_shape.first(y_shape.size() - 1)) <= kFewRows),
        rows(volume(box) / box.back().size()),
        width(std::clamp(kExpandedFloats / format.depth / kPanel * kPanel, kPanel, kColumns)),
        slab(add<std::byte>(packed ? 0 : format.slab_bytes())),
        floats(add<float>(has_few_rows ? rows * prepared_floats(format) : checked_mul(width, format.depth))),
        product(add<std::byte>(has_few_rows ? 0 : scratch_bytes(product_size(format, width)))) {}

  ProductSize product_size(const BlockFormat& format, int64_t columns) const {
    return {.rows = rows, .columns = columns, .channels = format.depth, .packed = true};
  }

  bool has_few_rows;
  int64_t rows;
  int64_t width;  ///< The columns that are expanded at once.
  int64_t slab;
  int64_t floats;
  int64_t product;
};

/// `columns` lie in the slab.
void multiply_expanded(const BlockMatMul& operands, const Room& room, const std::byte* slab, BoxSpan box,
                       Interval columns, std::byte* scratch) {
  auto* const panels = reinterpret_cast<float*>(scratch + room.floats);
  Box part(box);
  for (int64_t first = columns.begin / kPanel * kPanel; first < columns.end; first += room.width) {
    const int64_t width = std::min(room.width, round_up(columns.end - first, kPanel));
    expand_slab(operands.format, slab, {first % kColumns, first % kColumns + width}, panels);
    const std::array<int64_t, 2> shape{operands.format.depth, width};
    MatMul product{operands.a, {.shape = shape}, operands.y, panels};
    product.c.origin += first * int64_t{sizeof(float)};
    if (operands.bias != nullptr) product.epilogue.bias = operands.bias + first;
    part.back() = intersect({columns.begin - first, columns.end - first}, {0, width});
    matmul(product, part, scratch + room.product);
  }
}

}  // namespace

BlockCost block_matmul_cost(const BlockFormat& format, bool packed, DimSpan y_shape, BoxSpan box) {
  const Room room(format, packed, y_shape, box);
  const int64_t columns = box.back().size();
  const double weights = static_cast<double>(round_up(columns, kColumns)) * static_cast<double>(format.depth);
  const double cycles = room.has_few_rows ? weights * static_cast<double>(room.rows) / 8
                                          : weights / 4 + estimate_cycles(room.product_size(format, columns));
  return {packed ? cycles : cycles + weights / 2, room.bytes};
}

void block_matmul(const BlockMatMul& operands, BoxSpan box, std::byte* scratch) {
  const BlockFormat& format = operands.format;
  const Room room(format, operands.packed != nullptr, operands.y.shape, box);
  auto* const prepared = reinterpret_cast<float*>(scratch + room.floats);
  SmallVector<float*, kFewRows> results;
  if (room.has_few_rows) {
    const auto prepare = [&](const Rows<2>::Offsets& at) {
      prepare_row(format, operands.a.data<float>() + at[1], operands.a.strides.back(),
                  prepared + std::ssize(results) * prepared_floats(format));
      results.push_back(operands.y.data<float>() + at[0]);
    };
    Rows<2>(box.first(box.size() - 1), {operands.y.strides, operands.a.strides}).for_each(prepare, 0);
  }

  for (int64_t index = box.back().begin / kColumns; index * kColumns < box.back().end; ++index) {
    const Interval columns = intersect(box.back(), {index * kColumns, (index + 1) * kColumns});
    const std::byte* slab = scratch + room.slab;
    if (operands.packed != nullptr) {
      slab = operands.packed + index * format.slab_bytes();
    } else {
      pack_slab(format, operands.weights, index, columns, scratch + room.slab);
    }
    if (!room.has_few_rows) multiply_expanded(operands, room, slab, box, columns, scratch);
    for (size_t row = 0; row < results.size(); ++row) {
      alignas(kAlignment) std::array<float, kColumns> sums;
      multiply_slab(format, slab, prepared + static_cast<int64_t>(row) * prepared_floats(format),
                    sums.data());
      for (int64_t j = columns.begin; j < columns.end; ++j)
        results[row][j] = sums[j - index * kColumns] + (operands.bias != nullptr ? operands.bias[j] : 0);
    }
  }
}

}  // namespace lamina::kernels
