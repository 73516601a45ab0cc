#pragma once

#include <cstdint>
#include <iterator>
#include <limits>
#include <random>

namespace lamina::fuzz {

/// Seeded choices, and the values that break careless code.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t count) { return engine_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  template <class List>
  auto& pick(List& list) {
    return list[below(std::size(list))];
  }

  std::int64_t hostile_integer() {
    static constexpr std::int64_t kLarge[] = {64,        255,       1000,          -1000,     65536,
                                              INT32_MAX, INT32_MIN, 1LL << 31,     1LL << 32, 1LL << 40,
                                              1LL << 62, INT64_MAX, INT64_MAX - 1, INT64_MIN, INT64_MIN + 1};
    if (one_in(4)) return pick(kLarge);
    return static_cast<std::int64_t>(one_in(2) ? below(5) : below(21)) - 2;
  }

  float hostile_real() {
    using Limits = std::numeric_limits<float>;
    static constexpr float kValues[] = {0,
                                        0.5F,
                                        1,
                                        3,
                                        1e-9F,
                                        3e9F,
                                        1e19F,
                                        Limits::max(),
                                        Limits::denorm_min(),
                                        Limits::infinity(),
                                        Limits::quiet_NaN()};
    const float value = pick(kValues);
    return one_in(3) ? -value : value;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace lamina::fuzz
