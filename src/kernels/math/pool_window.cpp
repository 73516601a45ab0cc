#include "kernels/math/pool_window.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/pool_window.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

struct Largest {
  static constexpr float kStart = -detail::kInfinity;
  static HWY_INLINE Floats add(Floats state, Floats x) { return maximum(state, x); }
  static HWY_INLINE Floats finish(Floats state, Floats /*factor*/) { return state; }
};

struct Average {
  static constexpr float kStart = 0;
  static HWY_INLINE Floats add(Floats state, Floats x) { return hn::Add(state, x); }
  static HWY_INLINE Floats finish(Floats state, Floats factor) { return hn::Mul(state, factor); }
};

struct Manhattan : Average {
  static HWY_INLINE Floats add(Floats state, Floats x) { return hn::Add(state, hn::Abs(x)); }
};

struct Euclidean {
  static constexpr float kStart = 0;
  static HWY_INLINE Floats add(Floats state, Floats x) { return hn::MulAdd(x, x, state); }
  static HWY_INLINE Floats finish(Floats state, Floats /*factor*/) { return hn::Sqrt(state); }
};

/// Pools `Count` vectors of channels. A lone vector may have fewer `lanes`.
template <class Rule, int Count>
HWY_INLINE void pool_vectors(const PoolWindow& window, const float* x, float* y, int64_t lanes,
                             Floats factor) {
  const bool partial = Count == 1 && lanes < kFloatLanes;
  Floats states[Count];
#pragma GCC unroll 4
  for (Floats& state : states) state = splat(Rule::kStart);
  for (int64_t i = 0; i < window.counts[0]; ++i) {
    for (int64_t j = 0; j < window.counts[1]; ++j) {
      const float* tap = x + i * window.steps[0] + j * window.steps[1];
      for (int64_t k = 0; k < window.counts[2]; ++k, tap += window.steps[2]) {
#pragma GCC unroll 4
        for (int v = 0; v < Count; ++v) {
          states[v] = Rule::add(states[v], partial ? load_first(tap, lanes) : load(tap + v * kFloatLanes));
        }
      }
    }
  }
  if (partial) return store_first(Rule::finish(states[0], factor), y, lanes);
#pragma GCC unroll 4
  for (int v = 0; v < Count; ++v) store(Rule::finish(states[v], factor), y + v * kFloatLanes);
}

template <class Rule>
void pool_pixel(const PoolWindow& window, const float* x, float* y, int64_t channels, float factor) {
  int64_t c = 0;
  for (; c + 4 * kFloatLanes <= channels; c += 4 * kFloatLanes) {
    pool_vectors<Rule, 4>(window, x + c, y + c, kFloatLanes, splat(factor));
  }
  for (; c < channels; c += kFloatLanes)
    pool_vectors<Rule, 1>(window, x + c, y + c, channels - c, splat(factor));
}

}  // namespace

PixelPool select_pool(const Pooling& pooling) {
  if (pooling.kind == Pooling::Kind::max) return pool_pixel<Largest>;
  if (pooling.kind != Pooling::Kind::norm) return pool_pixel<Average>;
  if (pooling.p == 1) return pool_pixel<Manhattan>;
  // Highway's portable Sqrt may be an approximation.
  return pooling.p == 2 && HWY_TARGET < HWY_EMU128 ? pool_pixel<Euclidean> : nullptr;
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(select_pool);

PixelPool vector_pool(const Pooling& pooling) { return HWY_DYNAMIC_DISPATCH(select_pool)(pooling); }

}  // namespace lamina::kernels
#endif
