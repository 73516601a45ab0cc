#include "kernels/quantized/integer_strip.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/integer_strip.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using SumTag = hn::RebindToSigned<FloatTag>;
using Sums = hn::Vec<SumTag>;

/// Where the first pair of a column's weights lies.
HWY_INLINE const int8_t* column_weights(const IntegerStrip& strip, int64_t column) {
  return strip.b + 2 * (column / kPanel * kPanel * strip.pairs + column % kPanel);
}

#if HWY_TARGET == HWY_SCALAR

// A vector of one lane cannot hold a pair.
template <int Rows, int Vectors>
void multiply_tile(const IntegerStrip& strip, int64_t first) {
  for (int r = 0; r < Rows; ++r) {
    for (int64_t column = first; column < first + Vectors; ++column) {
      const int16_t* a = strip.a + r * strip.a_step;
      const int8_t* b = column_weights(strip, column);
      uint32_t sum = 0;
      for (int64_t pair = 0; pair < strip.pairs; ++pair, a += 2, b += 2 * kPanel)
        sum += static_cast<uint32_t>(a[0] * b[0] + a[1] * b[1]);
      strip.sums[r * kTileColumns + column] = static_cast<int32_t>(sum);
    }
  }
}

#else

using Pairs = hn::Vec<hn::Repartition<int16_t, SumTag> >;

HWY_INLINE void add_products(Pairs a, Pairs b, Sums& sum, Sums& half) {
#if HWY_TARGET == HWY_AVX2
  // Left to itself, GCC spills the products or copies the sums, since the tile takes all the registers.
  const Sums products = hn::ReorderWidenMulAccumulate(SumTag(), a, b, hn::Zero(SumTag()), half);
  asm volatile("vpaddd %1, %0, %0" : "+x"(sum.raw) : "x"(products.raw));
#else
  sum = hn::ReorderWidenMulAccumulate(SumTag(), a, b, sum, half);
#endif
}

template <int Rows, int Vectors>
HWY_NOINLINE void multiply_tile(const IntegerStrip& strip, int64_t column) {
  const hn::Repartition<int16_t, SumTag> pair_tag;
  const hn::Rebind<int8_t, decltype(pair_tag)> byte_tag;
  constexpr int64_t kPrefetchBytes = 1024;
  // Only targets without a pairwise multiply-add use the second half of a sum.
  Sums sums[Rows][Vectors];
  Sums halves[Rows][Vectors];
  LAMINA_UNROLLED(r, Rows) LAMINA_UNROLLED(v, Vectors) sums[r][v] = halves[r][v] = hn::Zero(SumTag());

  const int16_t* a = strip.a;
  const int64_t a_step = strip.a_step;
  const int8_t* b = column_weights(strip, column);
  const int64_t next_vector = kFloatLanes < kPanel ? 2 * kFloatLanes : 2 * kPanel * strip.pairs;
  for (const int16_t* end = a + 2 * strip.pairs; a != end; a += 2, b += 2 * kPanel) {
    Pairs weights[Vectors];
    LAMINA_UNROLLED(v, Vectors)
    weights[v] = hn::PromoteTo(pair_tag, hn::LoadU(byte_tag, b + v * next_vector));
    __builtin_prefetch(b + kPrefetchBytes);
    LAMINA_UNROLLED(r, Rows) {
      int32_t pair = 0;
      std::memcpy(&pair, a + r * a_step, sizeof(pair));
      const auto x = hn::BitCast(pair_tag, hn::Set(SumTag(), pair));
      LAMINA_UNROLLED(v, Vectors) add_products(x, weights[v], sums[r][v], halves[r][v]);
    }
  }
  int32_t* const to = strip.sums + column;
  LAMINA_UNROLLED(r, Rows) LAMINA_UNROLLED(v, Vectors) {
    hn::StoreU(hn::RearrangeToOddPlusEven(sums[r][v], halves[r][v]), SumTag(),
               to + r * kTileColumns + v * kFloatLanes);
  }
}

#endif

template <int Rows>
void multiply_rows(const IntegerStrip& strip) {
  const int64_t end = strip.panels * kPanel;
  int64_t column = 0;
  for (; column + 2 * kFloatLanes <= end; column += 2 * kFloatLanes) multiply_tile<Rows, 2>(strip, column);
  if constexpr (kFloatLanes == kPanel) {
    if (column < end) multiply_tile<Rows, 1>(strip, column);
  }
}

}  // namespace

void multiply_integer_strip(const IntegerStrip& strip) {
  static constexpr void (*kByRows[kTileRows])(const IntegerStrip&) = {multiply_rows<1>, multiply_rows<2>,
                                                                      multiply_rows<3>, multiply_rows<4>,
                                                                      multiply_rows<5>, multiply_rows<6>};
  kByRows[strip.rows - 1](strip);
}

void finish_integer_strip(const StripResults& given) {
  const StripResults results = given;  // Stores could alias the caller's.
  const SumTag tag;
  for (int r = 0; r < results.rows; ++r) {
    int32_t* const sums = results.sums + r * kTileColumns;
    const Sums row_sum = hn::Set(tag, results.row_sums[r]);
    const auto corrected = [&](int64_t j) {
      const Sums sum = hn::Add(hn::LoadU(tag, sums + j), hn::LoadU(tag, results.offset + j));
      return hn::Sub(sum, hn::Mul(hn::LoadU(tag, results.zero + j), row_sum));
    };
    if (results.y == nullptr) {
      for (int64_t j = 0; j < results.columns; j += kFloatLanes) hn::StoreU(corrected(j), tag, sums + j);
      continue;
    }
    const auto scaled = [&](int64_t j) {
      const Floats value = hn::Mul(hn::ConvertTo(FloatTag(), corrected(j)), load(results.scale + j));
      return results.bias == nullptr ? value : hn::Add(value, load(results.bias + j));
    };
    float* const y = results.y[r];
    const float* const residual = results.residual == nullptr ? nullptr : results.residual[r];
    int64_t j = 0;
    for (; j + kFloatLanes <= results.columns; j += kFloatLanes)
      store(residual == nullptr ? scaled(j) : hn::Add(scaled(j), load(residual + j)), y + j);
    if (const int64_t rest = results.columns - j; rest > 0)
      store_first(residual == nullptr ? scaled(j) : hn::Add(scaled(j), load_first(residual + j, rest)), y + j,
                  rest);
  }
}

int32_t sum_of_row(const int16_t* row, int64_t count) {
  const SumTag tag;
  Sums sums = hn::Zero(tag);
  for (int64_t i = 0; i < count; i += kFloatLanes)
    sums = hn::Add(sums, hn::PromoteTo(tag, hn::LoadU(hn::Rebind<int16_t, SumTag>(), row + i)));
  return hn::GetLane(hn::SumOfLanes(tag, sums));
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(multiply_integer_strip);
HWY_EXPORT(finish_integer_strip);
HWY_EXPORT(sum_of_row);

void multiply_integer_strip(const IntegerStrip& strip) {
  HWY_DYNAMIC_DISPATCH(multiply_integer_strip)(strip);
}

void finish_integer_strip(const StripResults& results) {
  HWY_DYNAMIC_DISPATCH(finish_integer_strip)(results);
}

int32_t sum_of_row(const int16_t* row, int64_t count) { return HWY_DYNAMIC_DISPATCH(sum_of_row)(row, count); }

}  // namespace lamina::kernels
#endif
