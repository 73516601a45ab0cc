#include "kernels/dense/strip.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/strip.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

// Accumulators stay in registers only if every loop over them is unrolled.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is a name to declare.
#define LAMINA_EACH(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); ++index)

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

/// The width in vectors of a tile that fills the registers: 6x16 on AVX2 and NEON, 6x64 on AVX-512. With
/// few rows it takes several panels, to hide the latency of the FMA and to keep several streams in flight.
constexpr int widest_tile(int rows) {
  if (kFloatLanes == 1) return 4;
  const int usual = HWY_TARGET == HWY_AVX2 ? 2 : 4;
  return std::min(rows <= 2 ? std::max(usual, 8 / rows) : usual,
                  static_cast<int>(kTileColumns / kFloatLanes));
}

/// Keeps a NaN, which Highway's Min and Max do only on x86, and only in the second operand.
template <class V>
HWY_INLINE V clamp_keeping_nan(V x, V low, V high) {
  if constexpr (HWY_TARGET <= HWY_AVX2) return hn::Min(high, hn::Max(low, x));
  const V raised = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(raised, high), high, raised);
}

/// The sums of `Rows` rows and `Vectors` vectors of `Tag`, in registers. With `Taps`, it is for a strip
/// with runs of that length and that `Slide`.
template <class Tag, int Rows, int Vectors, bool Depthwise, int Taps = 0, int Slide = 0>
class Tile {
 public:
  static constexpr int64_t kLanes = static_cast<int64_t>(hn::MaxLanes(Tag()));
  static constexpr int64_t kWidth = Vectors * kLanes;

  /// Computes the tiles from `column` to `end`. If `keep` is set, the sums go there unfinished.
  static HWY_NOINLINE void run(const Strip& strip, int64_t column, int64_t end, float* keep) {
    for (; column < end; column += kWidth) {
      Tile tile;
      tile.begin(strip, column);
      if constexpr (Taps == 0) {
        tile.accumulate(strip, column);
      } else {
        tile.slide(strip, column);
      }
      if (keep == nullptr) {
        tile.finish(strip, strip.c_offset + column);
        continue;
      }
      tile.each([&](Vector& sum, int r, int64_t j) { hn::StoreU(sum, Tag(), keep + r * kTileColumns + j); });
      keep += kWidth;
    }
  }

 private:
  using Vector = hn::Vec<Tag>;
  static constexpr int kPanels = static_cast<int>((kWidth + kPanel - 1) / kPanel);
  /// Tiles that run at the FMA's rate have loads to spare. The others leave prefetching to the CPU.
  static constexpr bool kPrefetches = !Depthwise && kLanes > 1 && Rows > 2 && Vectors == widest_tile(Rows);

  static HWY_INLINE Vector read(const float* from) { return hn::LoadU(Tag(), from); }

  /// Where the weights of a column start, counted from those of a panel's first column.
  static HWY_INLINE int64_t weights_offset(uint64_t column, int64_t panel_step) {
    return static_cast<int64_t>(column / kPanel) * panel_step + static_cast<int64_t>(column % kPanel);
  }

  template <class Visit>
  HWY_INLINE void each(Visit visit) {
    LAMINA_EACH(r, Rows) LAMINA_EACH(v, Vectors) visit(sums_[r][v], r, v * kLanes);
  }

  HWY_INLINE void begin(const Strip& strip, int64_t column) {
    if (strip.resumes) {
      each([&](Vector& sum, int r, int64_t j) { sum = read(strip.sums + r * kTileColumns + column + j); });
    } else {
      each([](Vector& sum, int, int64_t) { sum = hn::Zero(Tag()); });
    }
  }

  /// One index of the depth.
  HWY_INLINE void step(const float* const (&a)[Rows], int64_t at, const float* b, int64_t panel_step) {
    Vector weights[Vectors];
    LAMINA_EACH(v, Vectors) weights[v] = read(b + weights_offset(v * kLanes, panel_step));
    LAMINA_EACH(r, Rows) {
      LAMINA_EACH(v, Vectors) {
        const Vector x = Depthwise ? read(a[r] + at + v * kLanes) : hn::Set(Tag(), a[r][at]);
        sums_[r][v] = hn::MulAdd(x, weights[v], sums_[r][v]);
      }
    }
  }

  HWY_INLINE void accumulate(const Strip& strip, int64_t column) {
    const int64_t panel_step = strip.panel_step;
    const float* b = strip.b + weights_offset(column, panel_step);
    const char* ahead = reinterpret_cast<const char*>(b) + strip.prefetch_distance;
    const int64_t a_step = strip.a_step;
    const int64_t b_step = strip.b_step;
    const int64_t prefetch_step = strip.prefetch_step;
    for (const Run& run : strip.runs) {
      const float* a[Rows];
      LAMINA_EACH(r, Rows) a[r] = strip.a[run.table + r];
      int64_t at = run.offset + strip.a_offset + (Depthwise ? column : 0);
      for (int64_t left = run.length; left > 0; --left, at += a_step, b += b_step) {
        step(a, at, b, panel_step);
        if constexpr (kPrefetches) {
          LAMINA_EACH(p, kPanels) __builtin_prefetch(ahead + p * panel_step * 4, 0, 2);
          ahead += prefetch_step;
        }
      }
    }
  }

  HWY_INLINE void slide(const Strip& strip, int64_t column) {
    const float* b = strip.b + weights_offset(column, strip.panel_step);
    const float* const corner = strip.a[0] + strip.a_offset + column;
    // The CPU does not foresee these strides. Only the last run is new to the cache; fetch the next tile's.
    const float* const next = corner + strip.runs.back().offset + (Rows * Slide + Taps - 1) * strip.a_step;
    LAMINA_EACH(x, Rows * Slide) __builtin_prefetch(next + x * strip.a_step);
    for (const Run& run : strip.runs) {
      LAMINA_EACH(v, Vectors) {
        Vector weights[Taps];
        LAMINA_EACH(t, Taps) weights[t] = read(b + weights_offset(v * kLanes, strip.panel_step) + t * kPanel);
        LAMINA_EACH(x, (Rows - 1) * Slide + Taps) {
          const Vector pixel = read(corner + run.offset + x * strip.a_step + v * kLanes);
          LAMINA_EACH(r, Rows) {
            const int tap = x - r * Slide;
            if (tap >= 0 && tap < Taps) sums_[r][v] = hn::MulAdd(pixel, weights[tap], sums_[r][v]);
          }
        }
      }
      b += Taps * kPanel;
    }
  }

  HWY_INLINE void finish(const Strip& strip, int64_t at) {
    if (strip.alpha != 1) {
      each([&](Vector& sum, int, int64_t) { sum = hn::Mul(sum, hn::Set(Tag(), strip.alpha)); });
    }
    if (strip.bias != nullptr) {
      each([&](Vector& sum, int, int64_t j) { sum = hn::Add(sum, read(strip.bias + at + j)); });
    }
    if (strip.residual != nullptr) {
      each([&](Vector& sum, int r, int64_t j) { sum = hn::Add(sum, read(strip.residual[r] + at + j)); });
    }
    if (strip.clamps) {
      const Vector low = hn::Set(Tag(), strip.low);
      const Vector high = hn::Set(Tag(), strip.high);
      each([&](Vector& sum, int, int64_t) { sum = clamp_keeping_nan(sum, low, high); });
    }
    float* const* const rows = strip.c;
    LAMINA_EACH(r, Rows) {
      float* const c = rows[r] + at;
      LAMINA_EACH(v, Vectors) hn::StoreU(sums_[r][v], Tag(), c + v * kLanes);
    }
  }

  Vector sums_[Rows][Vectors];
};

/// Covers as much as it can from `column` on with tiles of one shape, and returns where they end.
template <class Shape>
HWY_INLINE int64_t cover(const Strip& strip, int64_t column, int64_t end) {
  const int64_t stop = column + (end - column) / Shape::kWidth * Shape::kWidth;
  if (stop > column) Shape::run(strip, column, stop, strip.finishes ? nullptr : strip.sums + column);
  return stop;
}

/// Whole vectors, in ever narrower tiles. Those that span panels must start at one.
template <int Rows, int Vectors, bool Depthwise>
HWY_INLINE void cover_vectors(const Strip& strip, int64_t column, int64_t end) {
  column = cover<Tile<FloatTag, Rows, Vectors, Depthwise>>(strip, column, end);
  if constexpr (Vectors > 1) cover_vectors<Rows, Vectors / 2, Depthwise>(strip, column, end);
}

/// Covers what it can of a depthwise strip whose windows are of a common size.
int64_t cover_by_sliding(const Strip& strip, int64_t column, int64_t end) {
  if constexpr (kFloatLanes > 1) {
    if (strip.slide == 0) return column;
    // Wider windows leave no registers for a second vector, and have enough work without it.
    const auto is = [&](int64_t taps, int64_t slide) {
      return strip.runs[0].length == taps && strip.slide == slide;
    };
    if (is(3, 1)) return cover<Tile<FloatTag, kTileRows, 2, true, 3, 1>>(strip, column, end);
    if (is(3, 2)) return cover<Tile<FloatTag, kTileRows, 2, true, 3, 2>>(strip, column, end);
    if (is(5, 1)) return cover<Tile<FloatTag, kTileRows, 1, true, 5, 1>>(strip, column, end);
    if (is(5, 2)) return cover<Tile<FloatTag, kTileRows, 1, true, 5, 2>>(strip, column, end);
    if (is(7, 1)) return cover<Tile<FloatTag, kTileRows, 1, true, 7, 1>>(strip, column, end);
  }
  return column;
}

/// `Tile::finish` for single elements, with the same roundings.
HWY_NOINLINE void finish_elements(const Strip& strip, const float* sums, Interval columns) {
  for (int r = 0; r < strip.rows; ++r) {
    for (int64_t j = 0; j < columns.size(); ++j) {
      const int64_t at = strip.c_offset + columns.begin + j;
      float value = sums[r * kTileColumns + j] * strip.alpha;
      if (strip.bias != nullptr) value += strip.bias[at];
      if (strip.residual != nullptr) value += strip.residual[r][at];
      value = value < strip.low ? strip.low : value;
      strip.c[r][at] = value > strip.high ? strip.high : value;
    }
  }
}

/// Some columns of one vector.
template <int Rows, bool Depthwise>
HWY_NOINLINE void cover_part(const Strip& strip, Interval columns) {
  if constexpr (Depthwise) {
    // Here a spare lane would read A outside the region.
    const int64_t rest =
        cover<Tile<hn::CappedTag<float, 4>, Rows, 1, true>>(strip, columns.begin, columns.end);
    cover<Tile<hn::CappedTag<float, 1>, Rows, 1, true>>(strip, rest, columns.end);
  } else if (kFloatLanes > 4 && columns.size() == 4) {
    cover<Tile<hn::CappedTag<float, 4>, Rows, 1, false>>(strip, columns.begin, columns.end);
  } else {
    const int64_t first = columns.begin / kFloatLanes * kFloatLanes;
    float sums[kTileRows * kTileColumns];
    Tile<FloatTag, Rows, 1, false>::run(strip, first, first + 1, strip.finishes ? sums : strip.sums + first);
    if (strip.finishes) finish_elements(strip, sums + (columns.begin - first), columns);
  }
}

template <int Rows, bool Depthwise = false>
void cover_columns(const Strip& strip) {
  int64_t column = strip.columns.begin;
  const int64_t end = strip.columns.end;
  while (column % kPanel != 0 && column < end) {
    const int64_t next = std::min(end, (column / kFloatLanes + 1) * kFloatLanes);
    if (next - column == kFloatLanes) {
      cover_vectors<Rows, 1, Depthwise>(strip, column, next);
    } else {
      cover_part<Rows, Depthwise>(strip, {column, next});
    }
    column = next;
  }
  const int64_t tail = end - (end - column) % kFloatLanes;
  if constexpr (Depthwise) column = cover_by_sliding(strip, column, tail);
  cover_vectors<Rows, widest_tile(Rows), Depthwise>(strip, column, tail);
  if (tail < end) cover_part<Rows, Depthwise>(strip, {tail, end});
}

}  // namespace

void multiply_strip(const Strip& strip) {
  // Spare rows repeat the last, and a tile reads all residuals before it writes, so they do no harm.
  if (strip.depthwise) return cover_columns<kTileRows, true>(strip);
  switch (strip.rows) {
    case 1: return cover_columns<1>(strip);
    case 2: return cover_columns<2>(strip);
    case 3: return cover_columns<3>(strip);
    case 4: return cover_columns<4>(strip);
    case 5: return cover_columns<5>(strip);
    default: return cover_columns<kTileRows>(strip);
  }
}

int64_t strip_lanes() { return kFloatLanes; }

void scale_negatives(float* data, const float* slope, int64_t slope_step, int64_t count) {
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    const Floats x = load(data + i);
    const Floats scaled = hn::Mul(x, slope_step == 0 ? splat(*slope) : load(slope + i));
    store(hn::IfThenElse(hn::Lt(x, splat(0)), scaled, x), data + i);
  }
  for (; i < count; ++i) data[i] = data[i] < 0 ? data[i] * slope[i * slope_step] : data[i];
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(multiply_strip);
HWY_EXPORT(strip_lanes);
HWY_EXPORT(scale_negatives);

void multiply_strip(const Strip& strip) { HWY_DYNAMIC_DISPATCH(multiply_strip)(strip); }

int64_t strip_lanes() { return HWY_DYNAMIC_DISPATCH(strip_lanes)(); }

void scale_negatives(float* data, const float* slope, int64_t slope_step, int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_negatives)(data, slope, slope_step, count);
}

}  // namespace lamina::kernels
#endif
