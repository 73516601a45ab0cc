#include "kernels/random/noise.h"

#include <cmath>
#include <numbers>

#include "kernels/each_target.h"

namespace lamina::kernels {
namespace {

TEST(Noise, GivesThreefrysKnownAnswers) {
  on_each_target([] {
    EXPECT_EQ(random_bits(0, 0), 0x99ba4efe6b200159U);
    EXPECT_EQ(random_bits(UINT64_MAX, UINT64_MAX), 0xbb002be71cb996fcU);
    EXPECT_EQ(random_bits(0x0370734413198a2e, 0x85a308d3243f6a88), 0x483df7a0c4923a9cU);
  });
}

TEST(Noise, DependsOnThePositionAloneEvenPastFourBillion) {
  constexpr std::uint64_t kKey = 77;
  constexpr int64_t kRows = 300;
  const Dims shape{kRows, int64_t{1} << 25};
  const Dims strides{1, kRows};
  const Box box{{0, kRows}, {0, 3}};
  on_each_target([&] {
    std::vector<float> uniform(volume(box));
    std::vector<float> normal(volume(box));
    const auto view = [&](std::vector<float>& numbers) {
      return View{reinterpret_cast<std::byte*>(numbers.data()), DType::float32, shape, strides};
    };
    fill_noise(kKey, Uniform{2, 6}, view(uniform), box);
    fill_noise(kKey, Normal{1, 2}, view(normal), box);
    for (int64_t i = 0; i < volume(box); ++i) {
      const std::uint64_t bits = random_bits(kKey, i % kRows * shape[1] + i / kRows);
      const double a = static_cast<std::uint32_t>(bits) * 0x1p-32;
      const double b = static_cast<std::uint32_t>(bits >> 32) * 0x1p-32;
      ASSERT_NEAR(uniform[i], 2 + 4 * a, 1e-6);
      ASSERT_NEAR(normal[i], 1 + 2 * std::sqrt(-2 * std::log(a)) * std::sin(std::numbers::pi * (b - 0.5)),
                  1e-4);
    }
  });
}

}  // namespace
}  // namespace lamina::kernels
