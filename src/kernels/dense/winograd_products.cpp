// The products are many and shallow, and both sides lie as the micro-kernel likes them. So this one has none
// of the set-up of `multiply_strip`, which would take a large share of a depth of 32 or 64.

#include "kernels/dense/winograd_steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/winograd_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using winograd::kDepthStep;
using winograd::Products;

/// Register tiles are 6x16 on AVX2 and NEON, and 6x64 on AVX-512.
constexpr int kWidestTile = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr int64_t kLineBytes = kPanel * sizeof(float);

/// Some columns at one point, for a few patches after another. Steps count floats.
struct Sweep {
  int64_t depth;
  const float* windows;
  int64_t line_step;
  const float* filter;
  int64_t filter_panel_step;
  float* sums;
  int64_t sums_patch_step;
  int64_t sums_panel_step;
  /// Prefetching goes through the filter of the next sweep at an even pace.
  const char* ahead;
  int64_t ahead_bytes;
};

constexpr int64_t offset_of_vector(int vector, int64_t panel_step) {
  return vector * kFloatLanes / kPanel * panel_step + vector * kFloatLanes % kPanel;
}

/// Computes the next `Rows` patches of a sweep.
template <int Rows, int Vectors>
HWY_NOINLINE void advance(Sweep& sweep) {
  constexpr int kPanels = static_cast<int>((Vectors * kFloatLanes + kPanel - 1) / kPanel);
  const int64_t panel_step = sweep.filter_panel_step;
  const int64_t ahead_bytes = sweep.ahead_bytes;
  const char* ahead = sweep.ahead;
  const float* line = sweep.windows;
  const float* filter = sweep.filter;
  Floats sums[Rows][Vectors];
  LAMINA_UNROLLED(r, Rows) LAMINA_UNROLLED(v, Vectors) sums[r][v] = splat(0);
  for (int64_t left = sweep.depth; left > 0; left -= kPanel, line += sweep.line_step) {
    const float* const end = line + std::min(left, kPanel);
    for (const float* at = line; at < end; at += kDepthStep) {
      LAMINA_UNROLLED(k, kDepthStep) {
        Floats weights[Vectors];
        LAMINA_UNROLLED(v, Vectors) weights[v] = load(filter + offset_of_vector(v, panel_step));
        LAMINA_UNROLLED(r, Rows) {
          const Floats x = splat(at[r * kPanel + k]);
          LAMINA_UNROLLED(v, Vectors) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
        }
        LAMINA_UNROLLED(p, kPanels) __builtin_prefetch(ahead + p * panel_step * int64_t{sizeof(float)}, 0, 2);
        ahead += ahead_bytes;
        filter += kPanel;
      }
    }
  }
  float* to = sweep.sums;
  const int64_t patch_step = sweep.sums_patch_step;
  const int64_t sums_panel_step = sweep.sums_panel_step;
  LAMINA_UNROLLED(r, Rows) {
    LAMINA_UNROLLED(v, Vectors) store(sums[r][v], to + offset_of_vector(v, sums_panel_step));
    to += patch_step;
  }
  sweep.sums = to;
  sweep.windows += Rows * kPanel;
  sweep.ahead = ahead;
}

template <int Vectors>
HWY_INLINE void run_sweep(Sweep& sweep, int64_t patches) {
  // Fewer than four rows would wait for the FMA's latency, so the last tiles share what is left.
  for (; patches >= 10 || patches == 6; patches -= 6) advance<6, Vectors>(sweep);
  if (patches > 6) {
    advance<4, Vectors>(sweep);
    patches -= 4;
  }
  switch (patches) {
    case 1: return advance<1, Vectors>(sweep);
    case 2: return advance<2, Vectors>(sweep);
    case 3: return advance<3, Vectors>(sweep);
    case 4: return advance<4, Vectors>(sweep);
    case 5: return advance<5, Vectors>(sweep);
    default: return;
  }
}

/// Covers the columns from `column` on at one point, in ever narrower tiles.
template <int Vectors>
HWY_INLINE void cover_point(const Products& products, int point, int64_t column, int64_t ahead_bytes) {
  constexpr int64_t kWidth = Vectors * kFloatLanes;
  const int64_t end = products.panels * kPanel;
  const int64_t point_size = products.depth * kPanel;
  const int64_t filter_step = products.points * point_size;
  const int64_t sums_step = products.points * kPanel;
  const float* const filter = products.filter + point * point_size;
  const float* const next_point = point + 1 < products.points ? filter + point_size : products.next_filter;
  for (; column + kWidth <= end; column += kWidth) {
    const float* const next =
        column + kWidth < end ? filter + (column + kWidth) / kPanel * filter_step : next_point;
    Sweep sweep{.depth = products.depth,
                .windows = products.windows + point * products.point_step,
                .line_step = products.patches * kPanel,
                .filter = filter + column / kPanel * filter_step + column % kPanel,
                .filter_panel_step = filter_step,
                .sums = products.sums + column / kPanel * sums_step + point * kPanel + column % kPanel,
                .sums_patch_step = products.panels * sums_step,
                .sums_panel_step = sums_step,
                .ahead = reinterpret_cast<const char*>(next),
                .ahead_bytes = ahead_bytes};
    run_sweep<Vectors>(sweep, products.patches);
  }
  if constexpr (kWidth > kPanel) cover_point<Vectors / 2>(products, point, column, ahead_bytes);
}

}  // namespace

void multiply_points(const Products& products) {
  const int64_t ahead_bytes = ceil_div(kLineBytes, ceil_div(products.patches, kTileRows));
  for (int point = 0; point < products.points; ++point)
    cover_point<kWidestTile>(products, point, 0, ahead_bytes);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(multiply_points);

void winograd::multiply_points(const Products& products) { HWY_DYNAMIC_DISPATCH(multiply_points)(products); }

}  // namespace lamina::kernels
#endif
