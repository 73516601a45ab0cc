#include <cstring>

#include "kernels/dense/winograd_steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using winograd::kDepthStep;
using winograd::Patch;
using winograd::Window;

/// factor * x + y
HWY_INLINE Floats add_scaled(float factor, Floats x, Floats y) { return hn::MulAdd(splat(factor), x, y); }
/// y - factor * x
HWY_INLINE Floats sub_scaled(float factor, Floats x, Floats y) { return hn::NegMulAdd(splat(factor), x, y); }
HWY_INLINE Floats scaled(float factor, Floats x) { return hn::Mul(splat(factor), x); }

/// The three transforms along one axis.
template <int Side>
struct Rule;

/// Interpolates at 0, 1, -1 and infinity.
template <>
struct Rule<2> {
  static HWY_INLINE void filter(const Floats (&g)[3], Floats (&to)[4]) {
    const Floats even = hn::Add(g[0], g[2]);
    to[0] = g[0];
    to[1] = scaled(0.5F, hn::Add(even, g[1]));
    to[2] = scaled(0.5F, hn::Sub(even, g[1]));
    to[3] = g[2];
  }

  static HWY_INLINE void input(const Floats (&d)[4], Floats (&to)[4]) {
    to[0] = hn::Sub(d[0], d[2]);
    to[1] = hn::Add(d[2], d[1]);
    to[2] = hn::Sub(d[2], d[1]);
    to[3] = hn::Sub(d[3], d[1]);
  }

  static HWY_INLINE void output(const Floats (&m)[4], Floats (&to)[2]) {
    to[0] = hn::Add(hn::Add(m[1], m[2]), m[0]);
    to[1] = hn::Add(hn::Sub(m[1], m[2]), m[3]);
  }
};

/// Interpolates at 0, a, -a, b, -b and infinity. Nearly reciprocal a and b round several times less than the
/// customary 1 and 2, and these have powers that are exact as floats.
template <>
struct Rule<4> {
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  static HWY_INLINE void filter(const Floats (&g)[3], Floats (&to)[6]) {
    to[0] = scaled(1 / (kAA * kBB), g[0]);
    filter_pair(g, kA, 1 / (2 * kAA * (kAA - kBB)), to[1], to[2]);
    filter_pair(g, kB, 1 / (2 * kBB * (kBB - kAA)), to[3], to[4]);
    to[5] = g[2];
  }

  static HWY_INLINE void input(const Floats (&d)[6], Floats (&to)[6]) {
    const Floats even_a = sub_scaled(kBB, d[2], d[4]);
    const Floats odd_a = sub_scaled(kBB, d[1], d[3]);
    const Floats even_b = sub_scaled(kAA, d[2], d[4]);
    const Floats odd_b = sub_scaled(kAA, d[1], d[3]);
    to[0] = sub_scaled(kAA, sub_scaled(kBB, d[0], d[2]), even_a);
    to[1] = add_scaled(kA, odd_a, even_a);
    to[2] = sub_scaled(kA, odd_a, even_a);
    to[3] = add_scaled(kB, odd_b, even_b);
    to[4] = sub_scaled(kB, odd_b, even_b);
    to[5] = sub_scaled(kAA, odd_a, sub_scaled(kBB, d[3], d[5]));
  }

  static HWY_INLINE void output(const Floats (&m)[6], Floats (&to)[4]) {
    const Floats even_a = hn::Add(m[1], m[2]);
    const Floats odd_a = hn::Sub(m[1], m[2]);
    const Floats even_b = hn::Add(m[3], m[4]);
    const Floats odd_b = hn::Sub(m[3], m[4]);
    to[0] = hn::Add(hn::Add(m[0], even_a), even_b);
    to[1] = add_scaled(kA, odd_a, scaled(kB, odd_b));
    to[2] = add_scaled(kAA, even_a, scaled(kBB, even_b));
    to[3] = add_scaled(kAA * kA, odd_a, add_scaled(kBB * kB, odd_b, m[5]));
  }

 private:
  static HWY_INLINE void filter_pair(const Floats (&g)[3], float point, float scale, Floats& plus,
                                     Floats& minus) {
    const Floats even = add_scaled(point * point, g[2], g[0]);
    plus = scaled(scale, add_scaled(point, g[1], even));
    minus = scaled(scale, sub_scaled(point, g[1], even));
  }
};

template <int Side>
void filter_to_points(const float* taps, float* points, int64_t point_step) {
  constexpr int kSpan = Side + 2;
  // Points are often a power of two apart, and would evict each other's half-written cache lines.
  HWY_ALIGN float staged[kSpan * kSpan][kDepthStep * kPanel];
  for (int64_t at = 0; at < kDepthStep * kPanel; at += kFloatLanes) {
    const float* const first = taps + at / kPanel * 9 * kPanel + at % kPanel;
    Floats half[3][kSpan];
    LAMINA_UNROLLED(x, 3) {
      Rule<Side>::filter(
          {load(first + x * kPanel), load(first + (3 + x) * kPanel), load(first + (6 + x) * kPanel)},
          half[x]);
    }
    LAMINA_UNROLLED(y, kSpan) {
      Floats row[kSpan];
      Rule<Side>::filter({half[0][y], half[1][y], half[2][y]}, row);
      LAMINA_UNROLLED(x, kSpan) store(row[x], staged[y * kSpan + x] + at);
    }
  }
  for (int point = 0; point < kSpan * kSpan; ++point) {
    std::memcpy(points + point * point_step, staged[point], sizeof(staged[point]));
  }
}

/// Transforms one line of channels, a whole cache line of each pixel at a time.
template <int Side, bool Whole>
HWY_INLINE void line_to_points(const Window& window, int64_t channel, float* to) {
  constexpr int kSpan = Side + 2;
  constexpr int kVectors = kPanel / kFloatLanes;
  const int64_t point_step = window.point_step;
  const int64_t next = window.next;
  Floats half[kSpan][kVectors][kSpan];
  for (int x = 0; x < kSpan; ++x) {
    const float* pixels[kSpan];
    LAMINA_UNROLLED(y, kSpan) pixels[y] = window.pixels[y * kSpan + x] + channel;
    if (x >= 2) LAMINA_UNROLLED(y, kSpan) __builtin_prefetch(pixels[y] + next);
    LAMINA_UNROLLED(v, kVectors) {
      const int64_t at = v * kFloatLanes;
      const int64_t count = std::clamp<int64_t>(window.channels - channel - at, 0, kFloatLanes);
      Floats column[kSpan];
      LAMINA_UNROLLED(y, kSpan) column[y] = Whole ? load(pixels[y] + at) : load_first(pixels[y] + at, count);
      Rule<Side>::input(column, half[x][v]);
    }
  }
  for (int y = 0; y < kSpan; ++y, to += kSpan * point_step) {
    LAMINA_UNROLLED(v, kVectors) {
      Floats row[kSpan];
      Floats points[kSpan];
      LAMINA_UNROLLED(x, kSpan) row[x] = half[x][v][y];
      Rule<Side>::input(row, points);
      LAMINA_UNROLLED(x, kSpan) store(points[x], to + x * point_step + v * kFloatLanes);
    }
  }
}

template <int Side>
void window_to_points(const Window& window) {
  float* to = window.points;
  int64_t channel = 0;
  for (; channel + kPanel <= window.channels; channel += kPanel, to += window.line_step) {
    line_to_points<Side, true>(window, channel, to);
  }
  if (channel < window.channels) line_to_points<Side, false>(window, channel, to);
}

/// The parts of an epilogue that are done in registers. The others follow on the finished patch, while in L1.
struct Finish {
  explicit Finish(const Epilogue& epilogue) : alpha(epilogue.alpha), bias(epilogue.bias) {
    const Activation& activation = epilogue.activation;
    if (activation.kind == Activation::Kind::relu || activation.kind == Activation::Kind::clip) {
      clamps = true;
      if (activation.kind == Activation::Kind::clip) {
        low = activation.alpha;
        high = activation.beta;
      }
    } else if (activation.kind == Activation::Kind::leaky_relu && epilogue.slope == nullptr) {
      slope = &activation.alpha;
      return;
    } else if (activation) {
      has_rest = true;
      return;
    }
    slope = epilogue.slope;
    slope_step = epilogue.slope_step;
  }

  float alpha;
  const float* bias;
  bool clamps = false;
  float low = 0;
  float high = std::numeric_limits<float>::infinity();
  const float* slope = nullptr;
  int64_t slope_step = 0;
  bool has_rest = false;
};

/// Finishes `count` channels of a patch. With `Whole`, they fill a vector, and the patch has all its columns.
template <int Side, bool Whole>
HWY_INLINE void points_to_pixels(const Patch& patch, const Finish& finish, const float* sums, int64_t channel,
                                 int64_t count) {
  constexpr int kSpan = Side + 2;
  const bool is_vector = Whole || count == kFloatLanes;
  const int columns = Whole ? Side : patch.columns;
  Floats half[kSpan][Side];
  LAMINA_UNROLLED(x, kSpan) {
    Floats column[kSpan];
    LAMINA_UNROLLED(y, kSpan) column[y] = load(sums + (y * kSpan + x) * kPanel);
    Rule<Side>::output(column, half[x]);
  }
  const auto read = [&](const float* from) {
    return is_vector ? load(from + channel) : load_first(from + channel, count);
  };
  const Floats bias = finish.bias != nullptr ? read(finish.bias) : splat(0);
  for (int y = 0; y < patch.rows; ++y) {
    Floats row[kSpan];
    Floats pixels[Side];
    LAMINA_UNROLLED(x, kSpan) row[x] = half[x][y];
    Rule<Side>::output(row, pixels);
    LAMINA_UNROLLED(x, Side) pixels[x] = add_scaled(finish.alpha, pixels[x], bias);
    if (patch.residual.corner != nullptr) {
      LAMINA_UNROLLED(x, Side) {
        if (x >= columns) continue;
        __builtin_prefetch(patch.residual.at(y, x + Side) + channel);
        pixels[x] = hn::Add(pixels[x], read(patch.residual.at(y, x)));
      }
    }
    if (finish.clamps)
      LAMINA_UNROLLED(x, Side) pixels[x] = clamp(pixels[x], splat(finish.low), splat(finish.high));
    if (finish.slope != nullptr) {
      const Floats slope = finish.slope_step == 0 ? splat(*finish.slope) : read(finish.slope);
      LAMINA_UNROLLED(x, Side) {
        pixels[x] = hn::IfThenElse(hn::Lt(pixels[x], splat(0)), hn::Mul(pixels[x], slope), pixels[x]);
      }
    }
    float* const to = patch.y.at(y, 0) + channel;
    const int64_t step = patch.y.column_step;
    LAMINA_UNROLLED(x, Side) {
      if (x >= columns) continue;
      __builtin_prefetch(to + (x + Side) * step);
      is_vector ? store(pixels[x], to + x * step) : store_first(pixels[x], to + x * step, count);
    }
  }
}

template <int Side>
void points_to_patch(const Patch& patch, const Finish& finish) {
  const float* sums = patch.sums;
  for (int64_t channel = patch.channels.begin; channel < patch.channels.end;) {
    const int64_t lane = channel % kPanel;
    const int64_t count = std::min({kFloatLanes, kPanel - lane, patch.channels.end - channel});
    if (count == kFloatLanes && patch.columns == Side) {
      points_to_pixels<Side, true>(patch, finish, sums + lane, channel, count);
    } else {
      points_to_pixels<Side, false>(patch, finish, sums + lane, channel, count);
    }
    channel += count;
    if (lane + count == kPanel) sums += kPanel * (Side + 2) * (Side + 2);
  }
}

void activate_patch(const Patch& patch, const Epilogue& epilogue) {
  const int64_t first = patch.channels.begin;
  const int64_t width = patch.channels.size();
  const int adjacent = patch.y.column_step == width ? patch.columns : 1;
  for (int y = 0; y < patch.rows; ++y) {
    for (int x = 0; x < patch.columns; x += adjacent) {
      kernels::activate(epilogue.activation, patch.y.at(y, x) + first, adjacent * width);
    }
    for (int x = 0; x < patch.columns && epilogue.slope != nullptr; ++x) {
      kernels::scale_negatives(patch.y.at(y, x) + first, epilogue.slope + first * epilogue.slope_step,
                               epilogue.slope_step, width);
    }
  }
}

}  // namespace

void transform_filter(int side, const float* taps, float* points, int64_t point_step) {
  (side == 2 ? filter_to_points<2> : filter_to_points<4>)(taps, points, point_step);
}

void transform_window(int side, const Window& window) {
  (side == 2 ? window_to_points<2> : window_to_points<4>)(window);
}

void finish_patch(int side, const Patch& patch, const Epilogue& epilogue) {
  const Finish finish(epilogue);
  (side == 2 ? points_to_patch<2> : points_to_patch<4>)(patch, finish);
  if (finish.has_rest) activate_patch(patch, epilogue);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(transform_filter);
HWY_EXPORT(transform_window);
HWY_EXPORT(finish_patch);

void winograd::transform_filter(int side, const float* taps, float* points, int64_t point_step) {
  HWY_DYNAMIC_DISPATCH(transform_filter)(side, taps, points, point_step);
}

void winograd::transform_window(int side, const Window& window) {
  HWY_DYNAMIC_DISPATCH(transform_window)(side, window);
}

void winograd::finish_patch(int side, const Patch& patch, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(finish_patch)(side, patch, epilogue);
}

}  // namespace lamina::kernels
#endif
