#include <cmath>
#include <random>

#include "base/memory.h"
#include "kernels/dense/matmul.h"
#include "kernels/each_target.h"
#include "kernels/quantized/block_matmul.h"
#include "kernels/quantized/byte_rows.h"
#include "kernels/quantized/integer_rows.h"

namespace lamina::kernels {
namespace {

/// Half of the bytes are at an end of the signed or the unsigned range, where products could saturate.
Tensor random_bytes(DType dtype, const std::vector<int64_t>& shape, std::mt19937& random) {
  constexpr std::array<std::uint8_t, 4> kEnds{0, 0x7F, 0x80, 0xFF};
  Tensor tensor(dtype, shape);
  std::generate_n(tensor.data<std::uint8_t>(), tensor.size(), [&] {
    return random() % 2 == 0 ? kEnds[random() % 4] : static_cast<std::uint8_t>(random());
  });
  return tensor;
}

Tensor random_floats(const std::vector<int64_t>& shape, std::mt19937& random) {
  Tensor tensor(DType::float32, shape);
  std::generate_n(tensor.data<float>(), tensor.size(),
                  [&] { return static_cast<float>(random() % 999 + 1) / 500; });
  return tensor;
}

int value_at(const Tensor& bytes, int64_t index) {
  return byte_value(bytes.data<std::uint8_t>()[index], bytes.dtype() == DType::int8);
}

int64_t up_to(int64_t most, std::mt19937& random) { return 1 + static_cast<int64_t>(random()) % most; }

TEST(Quantized, RowsRoundToEvenAndSaturate) {
  on_each_target([] {
    std::vector<float> x(1203);
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i) - 600;
    const float scale = 2;
    const float zero = 3;
    for (const bool is_signed : {false, true}) {
      std::vector<std::uint8_t> bytes(x.size());
      std::vector<float> back(x.size());
      quantize_bytes(x.data(), {&scale, 0, &zero, 0}, false, is_signed, bytes.data(), std::ssize(x));
      dequantize_bytes(bytes.data(), is_signed, {&scale, 0, &zero, 0}, back.data(), std::ssize(x));
      const float low = is_signed ? -128 : 0;
      for (size_t i = 0; i < x.size(); ++i)
        ASSERT_EQ(back[i], (std::clamp(std::nearbyint(x[i] / scale) + zero, low, low + 255) - zero) * scale)
            << x[i];
    }
  });
}

void check_integer_product(int turn, std::mt19937& random) {
  const int64_t rows = up_to(15, random);
  const int64_t depth = up_to(90, random);
  const int64_t columns = up_to(140, random);
  const Tensor a = random_bytes(turn % 2 == 0 ? DType::int8 : DType::uint8, {rows, depth}, random);
  const Tensor b = random_bytes(turn / 2 % 2 == 0 ? DType::int8 : DType::uint8, {depth, columns}, random);
  const Tensor a_zero = random_bytes(a.dtype(), {rows, 1}, random);
  const Tensor b_zero = random_bytes(b.dtype(), {columns}, random);
  const Tensor scale = random_floats({columns}, random);
  const bool is_scaled = turn % 3 == 0;
  const Tensor y(is_scaled ? DType::float32 : DType::int32, {rows, columns});
  const auto in_order = [](int64_t count, FunctionRef<void(int64_t)> task) {
    for (int64_t index = 0; index < count; ++index) task(index);
  };
  const PackedBytes packed(matmul_weights(view_of(b)), b.dtype(), in_order);
  const bool is_packed = turn % 5 != 0;
  const Box box{{0, rows}, {up_to(columns, random) - 1, columns}};
  integer_matmul({.a = view_of(a),
                  .b = view_of(b),
                  .packed = is_packed ? packed.data() : nullptr,
                  .y = view_of(y),
                  .a_zero = view_of(a_zero),
                  .b_zero = view_of(b_zero),
                  .scale = is_scaled ? view_of(scale) : View{}},
                 box, allocate(integer_scratch_bytes(rows, box[1].size(), depth, is_packed)).get());
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = box[1].begin; j < columns; ++j) {
      int sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += (value_at(a, i * depth + k) - value_at(a_zero, i)) *
               (value_at(b, k * columns + j) - value_at(b_zero, j));
      if (is_scaled) {
        ASSERT_EQ(y.data<float>()[i * columns + j], static_cast<float>(sum) * scale.data<float>()[j]) << turn;
      } else {
        ASSERT_EQ(y.data<std::int32_t>()[i * columns + j], sum) << turn;
      }
    }
  }
}

TEST(Quantized, IntegerProductsAreExact) {
  on_each_target([] {
    std::mt19937 random(1);
    for (int turn = 0; turn < 60; ++turn) check_integer_product(turn, random);
  });
}

void check_block_product(int bits, int64_t rows, std::mt19937& random) {
  const BlockFormat format{up_to(100, random), up_to(140, random), 32, bits, BlockFormat::Zeros::integers};
  const int64_t blocks = format.blocks();
  const Tensor a = random_floats({rows, format.depth}, random);
  const Tensor fields =
      random_bytes(DType::uint8, {format.columns, blocks * format.block_words() * 4}, random);
  const Tensor zeros = random_bytes(DType::uint8, {format.columns, ceil_div(blocks * bits, 8)}, random);
  const Tensor scales = random_floats({format.columns, blocks}, random);
  const Tensor y(DType::float32, {rows, format.columns});
  const Box box = whole_box(y.shape());
  block_matmul({format, view_of(a), view_of(y), nullptr, {view_of(fields), view_of(scales), view_of(zeros)}},
               box, allocate(block_matmul_cost(format, false, y.shape(), box).scratch_bytes).get());
  const auto field = [&](const Tensor& bytes, int64_t column, int64_t index) {
    return (value_at(bytes, column * bytes.shape()[1] + index * bits / 8) >> (index * bits % 8)) %
           (1 << bits);
  };
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < format.columns; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < format.depth; ++k) {
        sum += static_cast<double>(field(fields, j, k) - field(zeros, j, k / format.block)) *
               scales.data<float>()[j * blocks + k / format.block] * a.data<float>()[i * format.depth + k];
      }
      ASSERT_NEAR(y.data<float>()[i * format.columns + j], sum, 1e-4 * (1 << bits))
          << bits << " bits, " << rows;
    }
  }
}

TEST(Quantized, BlockProductsMatchExpandedWeights) {
  on_each_target([] {
    std::mt19937 random(2);
    for (const int bits : {2, 4, 8}) {
      for (const int64_t rows : {1, 3, 5, 13}) check_block_product(bits, rows, random);
    }
  });
}

}  // namespace
}  // namespace lamina::kernels
