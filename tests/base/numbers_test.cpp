#include <gtest/gtest.h>

#include <cmath>

#include "base/axis_order.h"
#include "base/tensor.h"

namespace lamina {
namespace {

TEST(Float16, EveryValueSurvivesARoundTrip) {
  for (int bits = 0; bits <= 0xFFFF; ++bits) {
    Float16 half;
    half.bits = static_cast<std::uint16_t>(bits);
    const auto value = static_cast<float>(half);
    if (std::isnan(value)) {
      EXPECT_GT(Float16(value).bits & 0x7FFF, 0x7C00);
    } else {
      EXPECT_EQ(Float16(value).bits, bits);
    }
  }
}

TEST(Float16, RoundsTiesToEven) {
  EXPECT_EQ(static_cast<float>(Float16(2049.0F)), 2048.0F);
  EXPECT_EQ(static_cast<float>(Float16(2051.0F)), 2052.0F);
  EXPECT_EQ(static_cast<float>(Float16(65519.0F)), 65504.0F);
  EXPECT_TRUE(std::isinf(static_cast<float>(Float16(65520.0F))));
  EXPECT_EQ(static_cast<float>(BFloat16(257.0F)), 256.0F);
  EXPECT_EQ(static_cast<float>(BFloat16(259.0F)), 260.0F);
}

TEST(Sizes, OverflowIsAnError) {
  const int64_t huge = int64_t{1} << 40;
  EXPECT_THROW(byte_size(DType::uint8, Dims{huge, huge}), Overflow);
  EXPECT_THROW(byte_size(DType::int64, Dims{int64_t{1} << 61}), Overflow);
  EXPECT_EQ(byte_size(DType::float32, Dims{huge, 0}), 0);
}

TEST(AxisOrder, FollowsTheStrides) {
  const Dims shape{2, 3, 4, 5};
  Dims strides(4);
  dense_strides(shape, order_with_innermost(4, 1), strides);
  EXPECT_EQ(strides, (Dims{60, 1, 15, 3}));
  EXPECT_EQ(order_of(shape, strides), (AxisOrder{0, 2, 3, 1}));
}

}  // namespace
}  // namespace lamina
