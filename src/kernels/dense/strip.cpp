#include "kernels/dense/strip.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/strip.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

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

/// The sums of `Rows` rows and `Vectors` vectors, in registers.
template <int Rows, int Vectors>
class Tile {
 public:
  static constexpr int64_t kWidth = Vectors * kFloatLanes;

  /// Computes the tiles from `column` to `end`. If `keep` is set, the sums go there unfinished.
  static HWY_NOINLINE void run(const Strip& strip, int64_t column, int64_t end, float* keep) {
    for (; column < end; column += kWidth) {
      Tile tile(strip, column);
      if (keep == nullptr) prefetch_results(strip, strip.c_offset + column);
      tile.accumulate(strip, column);
      if (keep == nullptr) {
        tile.finish(strip, strip.c_offset + column);
        continue;
      }
      tile.each([&](Floats& sum, int r, int64_t j) { store(sum, keep + r * kTileColumns + j); });
      keep += kWidth;
    }
  }

 private:
  static constexpr int kPanels = static_cast<int>((kWidth + kPanel - 1) / kPanel);
  /// Tiles that run at the FMA's rate have loads to spare. The others leave prefetching to the CPU.
  static constexpr bool kPrefetches = kFloatLanes > 1 && Rows > 2 && Vectors == widest_tile(Rows);

  /// Where the weights of a column start, counted from those of a panel's first column.
  static HWY_INLINE int64_t weights_offset(uint64_t column, int64_t panel_step) {
    return static_cast<int64_t>(column / kPanel) * panel_step + static_cast<int64_t>(column % kPanel);
  }

  template <class Visit>
  HWY_INLINE void each(Visit visit) {
    LAMINA_UNROLLED(r, Rows) LAMINA_UNROLLED(v, Vectors) visit(sums_[r][v], r, v * kFloatLanes);
  }

  static HWY_INLINE void prefetch_results(const Strip& strip, int64_t at) {
    const auto fetch = [&](const float* const* rows, int64_t offset) {
      LAMINA_UNROLLED(r, Rows) LAMINA_UNROLLED(p, kPanels) __builtin_prefetch(rows[r] + offset + p * kPanel);
    };
    fetch(strip.c, at + strip.next_c);
    if (strip.residual != nullptr) fetch(strip.residual, at);
  }

  /// An implicit constructor would not be compiled for the target, which NEON's vectors need.
  HWY_INLINE Tile(const Strip& strip, int64_t column) {
    if (strip.resumes) {
      each([&](Floats& sum, int r, int64_t j) { sum = load(strip.sums + r * kTileColumns + column + j); });
    } else {
      each([](Floats& sum, int, int64_t) { sum = splat(0); });
    }
  }

  /// One index of the depth.
  HWY_INLINE void step(const float* const (&a)[Rows], int64_t at, const float* b, int64_t panel_step) {
    Floats weights[Vectors];
    LAMINA_UNROLLED(v, Vectors) weights[v] = load(b + weights_offset(v * kFloatLanes, panel_step));
    LAMINA_UNROLLED(r, Rows) {
      const Floats x = splat(a[r][at]);
      LAMINA_UNROLLED(v, Vectors) sums_[r][v] = hn::MulAdd(x, weights[v], sums_[r][v]);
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
      b += run.skipped * b_step;
      const float* a[Rows];
      LAMINA_UNROLLED(r, Rows) a[r] = strip.a[run.table + r];
      int64_t at = run.offset + strip.a_offset;
      for (int64_t left = run.length; left > 0; --left, at += a_step, b += b_step) {
        step(a, at, b, panel_step);
        if constexpr (kPrefetches) {
          LAMINA_UNROLLED(p, kPanels) __builtin_prefetch(ahead + p * panel_step * 4, 0, 2);
          ahead += prefetch_step;
        }
      }
    }
  }

  HWY_INLINE void finish(const Strip& strip, int64_t at) {
    if (strip.alpha != 1) {
      each([&](Floats& sum, int, int64_t) { sum = hn::Mul(sum, splat(strip.alpha)); });
    }
    if (strip.bias != nullptr) {
      each([&](Floats& sum, int, int64_t j) { sum = hn::Add(sum, load(strip.bias + at + j)); });
    }
    if (strip.residual != nullptr) {
      each([&](Floats& sum, int r, int64_t j) { sum = hn::Add(sum, load(strip.residual[r] + at + j)); });
    }
    if (strip.clamps) {
      const Floats low = splat(strip.low);
      const Floats high = splat(strip.high);
      each([&](Floats& sum, int, int64_t) { sum = clamp(sum, low, high); });
    }
    float* const* const rows = strip.c;
    LAMINA_UNROLLED(r, Rows) {
      float* const c = rows[r] + at;
      LAMINA_UNROLLED(v, Vectors) store(sums_[r][v], c + v * kFloatLanes);
    }
  }

  Floats sums_[Rows][Vectors];
};

/// Whole vectors, in ever narrower tiles. Those that span panels must start at one.
template <int Rows, int Vectors>
HWY_INLINE void cover_vectors(const Strip& strip, int64_t column, int64_t end) {
  using Shape = Tile<Rows, Vectors>;
  const int64_t stop = column + (end - column) / Shape::kWidth * Shape::kWidth;
  if (stop > column) Shape::run(strip, column, stop, strip.finishes ? nullptr : strip.sums + column);
  if constexpr (Vectors > 1) cover_vectors<Rows, Vectors / 2>(strip, stop, end);
}

/// `Tile::finish` for any few columns, with the same roundings.
HWY_NOINLINE void finish_part(const Strip& strip, const float* sums, Interval columns) {
  for (int64_t j = 0; j < columns.size(); j += kFloatLanes) {
    const int64_t at = strip.c_offset + columns.begin + j;
    const int64_t count = std::min(kFloatLanes, columns.size() - j);
    for (int r = 0; r < strip.rows; ++r) {
      Floats value = hn::Mul(load_first(sums + r * kTileColumns + j, count), splat(strip.alpha));
      if (strip.bias != nullptr) value = hn::Add(value, load_first(strip.bias + at, count));
      if (strip.residual != nullptr) value = hn::Add(value, load_first(strip.residual[r] + at, count));
      if (strip.clamps) value = clamp(value, splat(strip.low), splat(strip.high));
      store_first(value, strip.c[r] + at, count);
    }
  }
}

/// Some columns of one tile.
template <int Rows, int Vectors>
HWY_NOINLINE void cover_part(const Strip& strip, Interval columns) {
  const int64_t first = columns.begin / kFloatLanes * kFloatLanes;
  float sums[kTileRows * kTileColumns];
  Tile<Rows, Vectors>::run(strip, first, first + 1, strip.finishes ? sums : strip.sums + first);
  if (strip.finishes) finish_part(strip, sums + (columns.begin - first), columns);
}

template <int Rows>
void cover_columns(const Strip& strip) {
  int64_t column = strip.columns.begin;
  const int64_t end = strip.columns.end;
  while (column % kPanel != 0 && column < end) {
    const int64_t next = std::min(end, (column / kFloatLanes + 1) * kFloatLanes);
    if (next - column == kFloatLanes) {
      cover_vectors<Rows, 1>(strip, column, next);
    } else {
      cover_part<Rows, 1>(strip, {column, next});
    }
    column = next;
  }
  // A tile of one vector waits for the FMA's latency, so a last part joins an odd vector before it.
  const int64_t part = (end - column) % kFloatLanes;
  const int64_t tail = end - (part == 0 ? 0 : (end - column) % (2 * kFloatLanes));
  cover_vectors<Rows, widest_tile(Rows)>(strip, column, tail);
  if (end - tail > kFloatLanes) return cover_part<Rows, 2>(strip, {tail, end});
  if (tail < end) cover_part<Rows, 1>(strip, {tail, end});
}

}  // namespace

void multiply_strip(const Strip& strip) {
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
