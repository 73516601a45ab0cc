#include <complex>
#include <numbers>
#include <random>

#include "kernels/each_target.h"
#include "kernels/signal/fourier.h"

namespace lamina::kernels {
namespace {

std::complex<double> bin_by_definition(const float* line, int64_t length, int64_t bin) {
  std::complex<double> sum;
  for (int64_t k = 0; k < length; ++k) {
    const double turns = static_cast<double>(k * bin % length) / static_cast<double>(length);
    sum +=
        std::complex<double>(line[2 * k], line[2 * k + 1]) * std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  return sum;
}

void check_transform(int64_t lines, int64_t length) {
  std::mt19937 random(1);
  Tensor input(DType::float32, {lines, length, 2});
  Tensor output(DType::float32, {lines, length, 2});
  std::generate_n(input.data<float>(), input.size(),
                  [&] { return std::normal_distribution<float>()(random); });
  std::vector<std::byte> scratch(fourier_scratch_bytes(length, lines), std::byte{0xff});
  fourier_transform({view_of(input), {}, view_of(output), 1, length}, whole_box(output.shape()),
                    scratch.data());
  for (const int64_t line : {int64_t{0}, lines - 1}) {
    for (int64_t bin = 0; bin < length; ++bin) {
      const float* result = output.data<float>() + 2 * (line * length + bin);
      const std::complex<double> expected =
          bin_by_definition(input.data<float>() + 2 * line * length, length, bin);
      ASSERT_LT(std::abs(std::complex<double>(result[0], result[1]) - expected), 3e-6 * std::sqrt(length))
          << "bin " << bin << " of " << length << ", line " << line << " of " << lines;
    }
  }
}

TEST(Fourier, MatchesTheDefinitionAtAnyLength) {
  on_each_target([] {
    for (const int64_t lines : {1, 3, 21}) {
      for (int64_t length = 1; length <= 66; ++length) check_transform(lines, length);
      for (const int64_t length : {128, 143, 257, 400}) check_transform(lines, length);
    }
  });
}

}  // namespace
}  // namespace lamina::kernels
