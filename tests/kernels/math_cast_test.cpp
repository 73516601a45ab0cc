#include <bit>
#include <cmath>
#include <vector>

#include "kernels/each_target.h"
#include "kernels/math/convert.h"
#include "kernels/math/row_kernel.h"

namespace lamina::kernels {
namespace {

/// Compares as floats, by their bits unless they are NaN.
template <class From>
void expect_like_scalar(DType from, DType to, const std::vector<From>& values) {
  const auto count = std::ssize(values);
  const auto as_floats = [&](const std::vector<float>& stored) {
    std::vector<float> floats(values.size());
    converter(to, DType::float32)(stored.data(), 1, floats.data(), 1, count);
    return floats;
  };
  std::vector<float> stored(values.size());
  converter(from, to)(values.data(), 1, stored.data(), 1, count);
  const std::vector<float> expected = as_floats(stored);
  on_each_target([&] {
    std::vector<float> written(values.size());
    cast_kernel(from, to)({.inputs = {values.data()}, .output = written.data(), .count = count});
    const std::vector<float> actual = as_floats(written);
    for (int64_t i = 0; i < count; ++i) {
      if (std::isnan(expected[i]) && std::isnan(actual[i])) continue;
      ASSERT_EQ(std::bit_cast<std::uint32_t>(actual[i]), std::bit_cast<std::uint32_t>(expected[i]))
          << name_of(from) << " to " << name_of(to) << " at " << i;
    }
  });
}

TEST(Casts, WidenEveryValue) {
  std::vector<std::uint16_t> all(65536 + 3);
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<std::uint16_t>(i);
  for (const DType from :
       {DType::float16, DType::bfloat16, DType::int16, DType::int8, DType::uint8, DType::boolean})
    expect_like_scalar(from, DType::float32, all);
  expect_like_scalar<std::int32_t>(DType::int32, DType::float32,
                                   {INT32_MIN, -1, 16777217, 16777219, INT32_MAX});
}

TEST(Casts, RoundToHalvesAtAndAroundEveryTie) {
  std::vector<std::uint32_t> bits{1};
  for (std::uint32_t high = 0; high < (1U << 20); ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xFFFU}) bits.push_back(high << 12 | low);
  }
  for (const DType to : {DType::float16, DType::bfloat16}) expect_like_scalar(DType::float32, to, bits);
}

}  // namespace
}  // namespace lamina::kernels
