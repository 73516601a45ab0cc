#include "kernels/quantized/block_weights.h"

#include <cstring>

#include "kernels/dense/strip.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/block_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;
constexpr int64_t kColumns = BlockFormat::kColumns;

HWY_INLINE Floats to_floats(Words words) {
  return hn::ConvertTo(FloatTag(), hn::BitCast(hn::RebindToSigned<FloatTag>(), words));
}

/// A slab's scales and zero points.
class Blocks {
 public:
  HWY_INLINE Blocks(const BlockFormat& format, const std::byte* slab)
      : kind_(format.zeros),
        middle_(static_cast<float>(1 << (format.bits - 1))),
        scales_(reinterpret_cast<const float*>(slab + format.scales_offset())),
        zeros_(slab + format.zeros_offset()) {}

  HWY_INLINE Floats scale(int64_t block, int64_t column) const {
    return load(scales_ + block * kColumns + column);
  }
  HWY_INLINE Floats zero(int64_t block, int64_t column) const {
    const int64_t at = block * kColumns + column;
    if (kind_ == BlockFormat::Zeros::middle) return splat(middle_);
    if (kind_ == BlockFormat::Zeros::floats) return load(reinterpret_cast<const float*>(zeros_) + at);
    const auto bytes =
        hn::LoadU(hn::Rebind<uint8_t, WordTag>(), reinterpret_cast<const uint8_t*>(zeros_) + at);
    return to_floats(hn::PromoteTo(WordTag(), bytes));
  }

 private:
  BlockFormat::Zeros kind_;
  float middle_;
  const float* scales_;
  const std::byte* zeros_;
};

}  // namespace

void expand_slab(const BlockFormat& given, const std::byte* slab, Interval columns, float* panels) {
  const BlockFormat format = given;  // Stores could alias the caller's.
  const Blocks blocks(format, slab);
  const int fields = 32 / format.bits;
  const Words mask = hn::Set(WordTag(), (1U << format.bits) - 1);
  constexpr int kVectors = kPanel / kFloatLanes;
  for (int64_t column = columns.begin; column < columns.end; column += kPanel) {
    const uint32_t* from = reinterpret_cast<const uint32_t*>(slab) + column;
    for (int64_t block = 0; block * format.block < format.depth; ++block) {
      Floats scale[kVectors];
      Floats zero[kVectors];
      LAMINA_UNROLLED(v, kVectors) {
        scale[v] = blocks.scale(block, column + v * kFloatLanes);
        zero[v] = blocks.zero(block, column + v * kFloatLanes);
      }
      for (int64_t left = std::min(format.block, format.depth - block * format.block); left > 0;
           left -= fields, from += kColumns) {
        Words words[kVectors];
        LAMINA_UNROLLED(v, kVectors) words[v] = hn::LoadU(WordTag(), from + v * kFloatLanes);
        __builtin_prefetch(from + 16 * kColumns);
        for (int64_t field = std::min<int64_t>(left, fields); field > 0; --field, panels += kPanel) {
          LAMINA_UNROLLED(v, kVectors) {
            store(hn::Mul(hn::Sub(to_floats(hn::And(words[v], mask)), zero[v]), scale[v]),
                  panels + v * kFloatLanes);
            words[v] = hn::ShiftRightSame(words[v], format.bits);
          }
        }
      }
    }
  }
}

// A field is masked where it lies in its word, which multiplies it by a power of two; `prepare_row` has
// divided A by that. Only the top field, which would reach the sign, is shifted down instead. The zero point
// and the scale are applied once a block.
void multiply_slab(const BlockFormat& given, const std::byte* slab, const float* prepared, float* totals) {
  constexpr int kVectors = std::min<int>(8, kColumns / kFloatLanes);
  constexpr int64_t kPrefetchWords = 8 * kColumns;
  const BlockFormat format = given;
  const Blocks blocks(format, slab);
  const int top = 32 - format.bits;
  const int64_t block_count = format.blocks();
  std::fill_n(totals, kColumns, 0.0F);
  for (int64_t first = 0; first < kColumns; first += kVectors * kFloatLanes) {
    const uint32_t* from = reinterpret_cast<const uint32_t*>(slab) + first;
    const float* a = prepared;
    for (int64_t block = 0; block < block_count; ++block) {
      Floats sums[kVectors];
      LAMINA_UNROLLED(v, kVectors) sums[v] = splat(0);  // NOLINT(modernize-loop-convert)
      for (int64_t left = format.block_words(); left > 0; --left, from += kColumns) {
        const auto add_field = [&](auto isolate) {
          const Floats x = splat(*a++);
          LAMINA_UNROLLED(v, kVectors) {
            sums[v] =
                hn::MulAdd(x, to_floats(isolate(hn::LoadU(WordTag(), from + v * kFloatLanes))), sums[v]);
          }
        };
        LAMINA_UNROLLED(line, 4) __builtin_prefetch(from + kPrefetchWords + line * 16);
        Words mask = hn::Set(WordTag(), (1U << format.bits) - 1);
        for (int shift = 0; shift < top; shift += format.bits) {
          // The words are loaded again for each field: there are not enough registers to keep them.
          asm volatile("" : "+r"(from));
          add_field([&](Words words) { return hn::And(words, mask); });
          mask = hn::ShiftLeftSame(mask, format.bits);
        }
        add_field([&](Words words) { return hn::ShiftRightSame(words, top); });
      }
      const Floats row_sum = splat(*a++);
      LAMINA_UNROLLED(v, kVectors) {
        const int64_t column = first + v * kFloatLanes;
        const Floats centered = hn::NegMulAdd(blocks.zero(block, column), row_sum, sums[v]);
        store(hn::MulAdd(centered, blocks.scale(block, column), load(totals + column)), totals + column);
      }
    }
  }
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(expand_slab);
HWY_EXPORT(multiply_slab);

void expand_slab(const BlockFormat& format, const std::byte* slab, Interval columns, float* panels) {
  HWY_DYNAMIC_DISPATCH(expand_slab)(format, slab, columns, panels);
}

void multiply_slab(const BlockFormat& format, const std::byte* slab, const float* prepared, float* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_slab)(format, slab, prepared, sums);
}

void prepare_row(const BlockFormat& format, const float* row, int64_t step, float* prepared) {
  const int fields = 32 / format.bits;
  float factors[16];
  for (int field = 0; field < fields; ++field)
    factors[field] = field + 1 == fields ? 1 : 1 / static_cast<float>(1 << (field * format.bits));
  // Each block is followed by its sum.
  for (int64_t first = 0; first < format.depth; first += format.block, prepared += format.block + 1) {
    const int64_t count = std::min(format.block, format.depth - first);
    float sum = 0;
    for (int64_t i = 0; i < count; ++i) {
      const float x = row[(first + i) * step];
      sum += x;
      prepared[i] = x * factors[i & (fields - 1)];
    }
    std::fill(prepared + count, prepared + format.block, 0.0F);
    prepared[format.block] = sum;
  }
}

void pack_slab(const BlockFormat& format, const BlockWeights& weights, int64_t slab, Interval columns,
               std::byte* to) {
  constexpr int64_t kColumns = BlockFormat::kColumns;
  const Interval wanted = intersect(columns, {slab * kColumns, (slab + 1) * kColumns});
  if (wanted.size() < kColumns) std::memset(to, 0, static_cast<size_t>(format.slab_bytes()));
  const auto element = [](const View& view, int64_t column, int64_t index) {
    return view.origin + (column * view.strides[0] + index * view.strides[1]) * size_of(view.dtype);
  };
  const int64_t blocks = format.blocks();
  const int64_t step = weights.fields.strides[1];
  for (int64_t word = 0; word < blocks * format.block_words(); ++word) {
    for (int64_t column = wanted.begin; column < wanted.end; ++column) {
      const std::byte* from = element(weights.fields, column, 4 * word);
      const std::byte bytes[] = {from[0], from[step], from[2 * step], from[3 * step]};
      std::memcpy(to + 4 * (word * kColumns + column - slab * kColumns), bytes, 4);
    }
  }
  std::byte* const scales = to + format.scales_offset();
  std::byte* const zeros = to + format.zeros_offset();
  for (int64_t block = 0; block < blocks; ++block) {
    for (int64_t column = wanted.begin; column < wanted.end; ++column) {
      const int64_t at = (block - slab) * kColumns + column;
      std::memcpy(scales + 4 * at, element(weights.scales, column, block), 4);
      if (format.zeros == BlockFormat::Zeros::floats) {
        std::memcpy(zeros + 4 * at, element(weights.zeros, column, block), 4);
      } else if (format.zeros == BlockFormat::Zeros::integers) {
        const int64_t bit = block * format.bits;
        zeros[at] =
            (*element(weights.zeros, column, bit / 8) >> (bit % 8)) & std::byte((1 << format.bits) - 1);
      }
    }
  }
}

}  // namespace lamina::kernels
#endif
