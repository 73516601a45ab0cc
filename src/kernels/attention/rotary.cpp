#include "kernels/attention/rotary.h"

#include "kernels/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/rotary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

struct RotaryLine {
  const float* x;
  const float* cos;
  const float* sin;
  float* y;
  int64_t pairs;
  bool has_entry_per_pair;

  /// Rotates the elements `a` and `b`, which are pair number `pair`.
  void rotate(int64_t pair, int64_t a, int64_t b) const {
    const int64_t for_a = has_entry_per_pair ? pair : a;
    const int64_t for_b = has_entry_per_pair ? pair : b;
    y[a] = x[a] * cos[for_a] - x[b] * sin[for_a];
    y[b] = x[b] * cos[for_b] + x[a] * sin[for_b];
  }
};

HWY_INLINE void rotate_halves(const RotaryLine& line) {
  const int64_t second = line.has_entry_per_pair ? 0 : line.pairs;
  int64_t i = 0;
  for (; i + kFloatLanes <= line.pairs; i += kFloatLanes) {
    const Floats a = load(line.x + i);
    const Floats b = load(line.x + line.pairs + i);
    store(hn::Sub(hn::Mul(a, load(line.cos + i)), hn::Mul(b, load(line.sin + i))), line.y + i);
    store(hn::Add(hn::Mul(b, load(line.cos + second + i)), hn::Mul(a, load(line.sin + second + i))),
          line.y + line.pairs + i);
  }
  for (; i < line.pairs; ++i) line.rotate(i, i, line.pairs + i);
}

HWY_INLINE void rotate_neighbours(const RotaryLine& line) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const FloatTag tag;
  const auto entries = [&](const float* table, Floats& for_a, Floats& for_b) {
    if (!line.has_entry_per_pair) return hn::LoadInterleaved2(tag, table + 2 * i, for_a, for_b);
    for_a = for_b = load(table + i);
  };
  for (; i + kFloatLanes <= line.pairs; i += kFloatLanes) {
    Floats x[2];
    Floats cos[2];
    Floats sin[2];
    hn::LoadInterleaved2(tag, line.x + 2 * i, x[0], x[1]);
    entries(line.cos, cos[0], cos[1]);
    entries(line.sin, sin[0], sin[1]);
    hn::StoreInterleaved2(hn::Sub(hn::Mul(x[0], cos[0]), hn::Mul(x[1], sin[0])),
                          hn::Add(hn::Mul(x[1], cos[1]), hn::Mul(x[0], sin[1])), tag, line.y + 2 * i);
  }
#endif
  for (; i < line.pairs; ++i) line.rotate(i, 2 * i, 2 * i + 1);
}

}  // namespace

void rotate_pairs(const Rotary& rotary, BoxSpan box) {
  const int rank = rotary.y.rank();
  const int64_t size = rotary.y.shape.back();
  const Dims cos_strides = broadcast_strides(rotary.cos, rank);
  const Dims sin_strides = broadcast_strides(rotary.sin, rank);
  const Rows<4> lines(box.first(rank - 1), {rotary.y.strides, rotary.x.strides, cos_strides, sin_strides});
  const auto rotate_line = [&](const Rows<4>::Offsets& at) {
    const RotaryLine line{rotary.x.data<float>() + at[1],
                          rotary.cos.data<float>() + at[2],
                          rotary.sin.data<float>() + at[3],
                          rotary.y.data<float>() + at[0],
                          rotary.rotated / 2,
                          rotary.cos.shape.back() != rotary.rotated};
    rotary.interleaved ? rotate_neighbours(line) : rotate_halves(line);
    std::copy(line.x + rotary.rotated, line.x + size, line.y + rotary.rotated);
  };
  lines.for_each(rotate_line, 0);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(rotate_pairs);

void rotate_pairs(const Rotary& rotary, BoxSpan box) { HWY_DYNAMIC_DISPATCH(rotate_pairs)(rotary, box); }

}  // namespace lamina::kernels
#endif
