#include "kernels/math/folds.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/folds.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectors = kFoldLanes / kFloatLanes;
static_assert(kVectors * kFloatLanes == kFoldLanes);

template <Fold F>
constexpr float kIdentity = F == Fold::max       ? -detail::kInfinity
                            : F == Fold::min     ? detail::kInfinity
                            : F == Fold::product ? 1.0f
                                                 : 0.0f;

/// The fold that combines partial results.
constexpr Fold merging(Fold fold) { return fold < Fold::product ? Fold::sum : fold; }

template <Fold F>
HWY_INLINE Floats step(Floats partial, Floats x, Floats center) {
  switch (F) {
    case Fold::sum: return hn::Add(partial, x);
    case Fold::abs_sum: return hn::Add(partial, hn::Abs(x));
    case Fold::square_sum: return hn::MulAdd(hn::Sub(x, center), hn::Sub(x, center), partial);
    case Fold::exp_sum: return hn::Add(partial, exp_nonpositive(hn::Sub(x, center)));
    case Fold::product: return hn::Mul(partial, x);
    case Fold::max: return maximum(partial, x);
    default: return minimum(partial, x);
  }
}

template <Fold F>
HWY_INLINE float merge(float a, float b) {
  switch (merging(F)) {
    case Fold::sum: return a + b;
    case Fold::product: return a * b;
    case Fold::max: return std::isnan(b) ? b : std::max(a, b);
    default: return std::isnan(b) ? b : std::min(a, b);
  }
}

/// Folds `term(x)`. Unless `terms` is null, each term is also written there.
template <Fold F, class Term>
HWY_INLINE float fold_terms(const float* x, float* terms, int64_t count, Floats center, Term term) {
  Floats partials[kVectors];
#pragma GCC unroll 16
  for (Floats& partial : partials) partial = splat(kIdentity<F>);
  int64_t i = 0;
  for (; i + kFoldLanes <= count; i += kFoldLanes) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      const Floats value = term(load(x + i + v * kFloatLanes));
      if (terms != nullptr) store(value, terms + i + v * kFloatLanes);
      partials[v] = step<F>(partials[v], value, center);
    }
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < kVectors; ++v, i += kFloatLanes) {
    if (i >= count) break;
    const int64_t rest = std::min(count - i, kFloatLanes);
    const Floats value = term(load_first(x + i, rest));
    if (terms != nullptr) store_first(value, terms + i, rest);
    partials[v] = hn::IfThenElse(hn::FirstN(FloatTag(), static_cast<size_t>(rest)),
                                 step<F>(partials[v], value, center), partials[v]);
  }

#pragma GCC unroll 2
  for (int64_t half = kVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 2
    for (int64_t v = 0; v < half; ++v)
      partials[v] = step<merging(F)>(partials[v], partials[v + half], center);
  }
  float lanes[kFloatLanes];
  store(partials[0], lanes);
#pragma GCC unroll 4
  for (int64_t half = kFloatLanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int64_t lane = 0; lane < half; ++lane) lanes[lane] = merge<F>(lanes[lane], lanes[lane + half]);
  }
  return lanes[0];
}

/// Folds the row `x` into the row `partials`, which it begins if `fresh`.
template <Fold F>
HWY_INLINE void fold_row(float* partials, const float* x, const float* centers, int64_t width, bool fresh) {
  const Floats identity = splat(kIdentity<F>);
  int64_t i = 0;
  for (; i + kFloatLanes <= width; i += kFloatLanes) {
    store(step<F>(fresh ? identity : load(partials + i), load(x + i), load(centers + i)), partials + i);
  }
  if (const int64_t rest = width - i) {
    // Rows of partial results are padded to whole vectors.
    const Floats partial = fresh ? identity : load(partials + i);
    store(step<F>(partial, load_first(x + i, rest), load_first(centers + i, rest)), partials + i);
  }
}

constexpr int64_t padded(int64_t width) { return (width + kFloatLanes - 1) / kFloatLanes * kFloatLanes; }

template <Fold F>
struct Folding {
  static float block(const float* x, int64_t count, float center) {
    return fold_terms<F>(x, nullptr, count, splat(center), [](Floats value) HWY_ATTR { return value; });
  }

  static void add_rows(ColumnFold& state, const float* x, int64_t row_stride, int64_t rows) {
    const int64_t width = state.width;
    const float* centers = state.centers;
    const int64_t end = state.rows + rows;
    for (int64_t row = state.rows; row < end; ++row, x += row_stride) {
      fold_row<F>(state.partials + row % kFoldLanes * padded(width), x, centers, width, row < kFoldLanes);
    }
    state.rows = end;
  }

  static void finish_rows(ColumnFold& state) {
    const int64_t pitch = padded(state.width);
    int64_t used = std::min(state.rows, kFoldLanes);
    for (int64_t half = kFoldLanes / 2; half > 0; half /= 2) {
      if (used <= half) continue;
      float* partials = state.partials;
      fold_row<merging(F)>(partials, partials + half * pitch, partials, (used - half) * pitch, false);
      used = half;
    }
  }
};

template <class Visit>
HWY_INLINE auto visit_fold(Fold fold, Visit visit) {
  switch (fold) {
    case Fold::sum: return visit(Folding<Fold::sum>());
    case Fold::abs_sum: return visit(Folding<Fold::abs_sum>());
    case Fold::square_sum: return visit(Folding<Fold::square_sum>());
    case Fold::exp_sum: return visit(Folding<Fold::exp_sum>());
    case Fold::product: return visit(Folding<Fold::product>());
    case Fold::max: return visit(Folding<Fold::max>());
    default: return visit(Folding<Fold::min>());
  }
}

float fold_block(Fold fold, const float* x, int64_t count, float center) {
  return visit_fold(fold, [&](auto folding) HWY_ATTR { return folding.block(x, count, center); });
}

float exponentiate_block(const float* x, float* y, int64_t count, float center) {
  const Floats centers = splat(center);
  return fold_terms<Fold::sum>(
      x, y, count, centers, [&](Floats value) HWY_ATTR { return exp_nonpositive(hn::Sub(value, centers)); });
}

void add_rows(ColumnFold& state, const float* x, int64_t row_stride, int64_t rows) {
  visit_fold(state.fold, [&](auto folding) HWY_ATTR { folding.add_rows(state, x, row_stride, rows); });
}

void finish_rows(ColumnFold& state) {
  visit_fold(merging(state.fold), [&](auto folding) HWY_ATTR { folding.finish_rows(state); });
}

HWY_INLINE Floats rescale(Rescale kind, Floats x, Floats center, Floats factor) {
  const Floats offset = hn::Sub(x, center);
  if (kind == Rescale::linear) return hn::Mul(offset, factor);
  return kind == Rescale::shift ? hn::Sub(offset, factor) : hn::Mul(exp_nonpositive(offset), factor);
}

/// Sets `y` to `formula(read)`, in which `read(row)` gives the matching elements of another row.
template <class Formula>
HWY_INLINE void generate(float* y, int64_t count, Formula formula) {
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    store(formula([&](const float* row) HWY_ATTR { return load(row + i); }), y + i);
  }
  if (const int64_t rest = count - i) {
    store_first(formula([&](const float* row) HWY_ATTR { return load_first(row + i, rest); }), y + i, rest);
  }
}

void rescale_line(Rescale kind, const float* x, float* y, int64_t count, float center, float factor) {
  generate(y, count,
           [&](auto read) HWY_ATTR { return rescale(kind, read(x), splat(center), splat(factor)); });
}

void rescale_columns(Rescale kind, const float* x, float* y, int64_t width, const float* centers,
                     const float* factors) {
  generate(y, width,
           [&](auto read) HWY_ATTR { return rescale(kind, read(x), read(centers), read(factors)); });
}

void normalize_line(const float* x, float* y, int64_t count, float center, float factor, const float* scale,
                    const float* bias) {
  generate(y, count, [&](auto read) HWY_ATTR {
    const Floats scaled =
        hn::Mul(rescale(Rescale::linear, read(x), splat(center), splat(factor)), read(scale));
    return bias != nullptr ? hn::Add(scaled, read(bias)) : scaled;
  });
}

HWY_INLINE hn::Mask<FloatTag> matches(Floats x, Floats target) {
  return hn::Or(hn::Eq(x, target), hn::IsNaN(x));
}

int64_t find_in_line(const float* x, int64_t count, float target, bool last) {
  // Skip whole vectors without a match, then look at single elements.
  int64_t skipped = 0;
  for (; skipped + kFloatLanes < count; skipped += kFloatLanes) {
    const Floats values = load(last ? x + count - skipped - kFloatLanes : x + skipped);
    if (!hn::AllFalse(FloatTag(), matches(values, splat(target)))) break;
  }
  for (;; ++skipped) {
    const int64_t i = last ? count - 1 - skipped : skipped;
    if (x[i] == target || std::isnan(x[i]) || skipped + 1 == count) return i;
  }
}

void mark_columns(const float* x, const float* targets, float mark, float* marks, int64_t width) {
  generate(marks, width, [&](auto read) HWY_ATTR {
    return hn::IfThenElse(matches(read(x), read(targets)), splat(mark), read(marks));
  });
}

}  // namespace

const FoldKernels* select_fold_kernels() {
  static constexpr FoldKernels kKernels{fold_block,     exponentiate_block, add_rows,
                                        finish_rows,    rescale_line,       rescale_columns,
                                        normalize_line, find_in_line,       mark_columns};
  return &kKernels;
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(select_fold_kernels);

const FoldKernels& fold_kernels() { return *HWY_DYNAMIC_DISPATCH(select_fold_kernels)(); }

}  // namespace lamina::kernels
#endif
