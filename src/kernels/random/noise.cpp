#include "kernels/random/noise.h"

#include <cmath>
#include <numbers>

#include "kernels/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/random/noise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

constexpr int64_t kBlock = 256;

HWY_INLINE std::uint32_t low_half(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
HWY_INLINE std::uint32_t high_half(std::uint64_t value) { return static_cast<std::uint32_t>(value >> 32); }
HWY_INLINE Words words(std::uint32_t value) { return hn::Set(WordTag(), value); }

template <int... kRotations>
HWY_INLINE void mix(Words& a, Words& b) {
  ((a = hn::Add(a, b), b = hn::Xor(hn::RotateRight<32 - kRotations>(b), a)), ...);
}

/// Turns the two halves of a counter into random bits.
HWY_INLINE void threefry(std::uint64_t key, Words& a, Words& b) {
  const std::uint32_t keys[] = {low_half(key), high_half(key), low_half(key) ^ high_half(key) ^ 0x1bd11bdaU};
  LAMINA_UNROLLED(group, 6) {
    if (group > 0) group % 2 == 1 ? mix<13, 15, 26, 6>(a, b) : mix<17, 29, 16, 24>(a, b);
    a = hn::Add(a, words(keys[group % 3]));
    b = hn::Add(b, words(keys[(group + 1) % 3] + static_cast<std::uint32_t>(group)));
  }
}

/// The leading `kBits` bits, as a fraction of 1.
template <int kBits>
HWY_INLINE Floats fraction(Words bits) {
  const auto whole = hn::BitCast(hn::RebindToSigned<FloatTag>(), hn::ShiftRight<32 - kBits>(bits));
  return hn::Mul(hn::ConvertTo(FloatTag(), whole), splat(1 / static_cast<float>(int64_t{1} << kBits)));
}

/// By the Box-Muller transform. Half a turn gives the sine its whole distribution.
HWY_INLINE Floats standard_normal(Words a, Words b) {
  const Floats radius = hn::Sqrt(hn::Mul(log(hn::Add(fraction<31>(a), splat(0x1p-32f))), splat(-2)));
  const Floats angle = hn::Mul(hn::Sub(fraction<24>(b), splat(0.5f)), splat(std::numbers::pi_v<float>));
  const Floats series = polynomial(hn::Mul(angle, angle), -1 / 39916800.0f, 1 / 362880.0f, -1 / 5040.0f,
                                   1 / 120.0f, -1 / 6.0f, 1.0f);
  return hn::Mul(radius, hn::Mul(angle, series));
}

/// `convert(a, b)` makes numbers of random bits.
template <class Convert>
HWY_INLINE void fill(std::uint64_t key, const View& output, BoxSpan box, Convert convert) {
  const Dims positions = row_major_strides(output.shape);
  const Rows<2> rows(box, {output.strides, positions});
  std::uint32_t low[kBlock] = {};
  std::uint32_t high[kBlock] = {};
  float numbers[kBlock];
  rows.for_each([&](const Rows<2>::Offsets& at) {
    for (int64_t first = 0; first < rows.length(); first += kBlock) {
      const int64_t count = std::min(kBlock, rows.length() - first);
      for (int64_t i = 0; i < count; ++i) {
        const auto position = static_cast<std::uint64_t>(at[1] + (first + i) * rows.steps()[1]);
        low[i] = low_half(position);
        high[i] = high_half(position);
      }
      for (int64_t i = 0; i < count; i += kFloatLanes) {
        Words a = hn::LoadU(WordTag(), low + i);
        Words b = hn::LoadU(WordTag(), high + i);
        threefry(key, a, b);
        store(convert(a, b), numbers + i);
      }
      for (int64_t i = 0; i < count; ++i)
        output.data<float>()[at[0] + (first + i) * rows.steps()[0]] = numbers[i];
    }
  });
}

}  // namespace

std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  Words a = words(low_half(counter));
  Words b = words(high_half(counter));
  threefry(key, a, b);
  return std::uint64_t{hn::GetLane(b)} << 32 | hn::GetLane(a);
}

void fill_noise(std::uint64_t key, const Distribution& distribution, const View& output, BoxSpan box) {
  if (const auto* normal = std::get_if<Normal>(&distribution)) {
    return fill(key, output, box, [&](Words a, Words b) {
      return hn::MulAdd(standard_normal(a, b), splat(normal->deviation), splat(normal->mean));
    });
  }
  const Uniform range = std::get<Uniform>(distribution);
  // Rounding must not reach the open end.
  const float last = std::nextafter(range.high, range.low);
  fill(key, output, box, [&](Words a, Words /*b*/) {
    const Floats share = fraction<24>(a);
    const Floats number =
        hn::MulAdd(share, splat(range.high), hn::Mul(hn::Sub(splat(1), share), splat(range.low)));
    return clamp(number, splat(std::min(range.low, last)), splat(std::max(range.low, last)));
  });
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(random_bits);
HWY_EXPORT(fill_noise);

std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  return HWY_DYNAMIC_DISPATCH(random_bits)(key, counter);
}

void fill_noise(std::uint64_t key, const Distribution& distribution, const View& output, BoxSpan box) {
  HWY_DYNAMIC_DISPATCH(fill_noise)(key, distribution, output, box);
}

}  // namespace lamina::kernels
#endif
