#include "kernels/quantized/byte_rows.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantized/byte_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using ByteTag = hn::Rebind<uint8_t, FloatTag>;

HWY_INLINE Floats load_some(const float* from, int64_t count) {
  return count == kFloatLanes ? load(from) : load_first(from, count);
}

/// A row's scales or zero points.
class Numbers {
 public:
  HWY_INLINE Numbers(const float* data, int64_t step)
      : first_(splat(*data)), data_(step == 0 ? nullptr : data) {}
  HWY_INLINE Floats at(int64_t index, int64_t count) const {
    return data_ == nullptr ? first_ : load_some(data_ + index, count);
  }

 private:
  Floats first_;
  const float* data_;
};

/// Bytes are widened as unsigned. Flipping the top bit of a signed one adds 128 to it.
HWY_INLINE uint8_t flip_of(bool is_signed) { return is_signed ? 0x80 : 0; }

/// In vectors of `tag`, of which the last may overlap the one before. There must be at least one.
template <class Tag>
HWY_INLINE void center_vectors(Tag tag, const uint8_t* x, uint8_t flip, int zero, int16_t* y, int64_t count) {
  const hn::Rebind<uint8_t, Tag> bytes;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto offset = hn::Set(tag, static_cast<int16_t>(zero + flip));
  for (int64_t i = 0; i < count; i += lanes) {
    const int64_t at = std::min(i, count - lanes);
    const auto flipped = hn::Xor(hn::LoadU(bytes, x + at), hn::Set(bytes, flip));
    hn::StoreU(hn::Sub(hn::PromoteTo(tag, flipped), offset), tag, y + at);
  }
}

}  // namespace

void quantize_bytes(const float* x, const RowScales& scales, bool multiplies, bool is_signed, uint8_t* y,
                    int64_t count) {
  const Numbers scale(scales.scale, scales.scale_step);
  const Numbers zero(scales.zero, scales.zero_step);
  const Floats low = splat(kRoundingOffset + (is_signed ? -128.0F : 0.0F));
  const Floats high = splat(kRoundingOffset + (is_signed ? 127.0F : 255.0F));
  const auto convert = [&](int64_t at, int64_t lanes, uint8_t* to) {
    const Floats value = load_some(x + at, lanes);
    const Floats scaled =
        multiplies ? hn::Mul(value, scale.at(at, lanes)) : hn::Div(value, scale.at(at, lanes));
    const Floats shifted = hn::Add(hn::Add(scaled, splat(kRoundingOffset)), zero.at(at, lanes));
    const Floats clamped = hn::Min(hn::IfThenElse(hn::Gt(shifted, low), shifted, low), high);
    hn::StoreU(hn::TruncateTo(ByteTag(), hn::BitCast(hn::RebindToUnsigned<FloatTag>(), clamped)), ByteTag(),
               to);
  };
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) convert(i, kFloatLanes, y + i);
  if (i == count) return;
  uint8_t rest[kFloatLanes];
  convert(i, count - i, rest);
  std::copy_n(rest, count - i, y + i);
}

void dequantize_bytes(const uint8_t* x, bool is_signed, const RowScales& scales, float* y, int64_t count) {
  const Numbers scale(scales.scale, scales.scale_step);
  const Numbers zero(scales.zero, scales.zero_step);
  const uint8_t flip = flip_of(is_signed);
  const auto convert = [&](const uint8_t* from, int64_t at, int64_t lanes) {
    const auto flipped = hn::Xor(hn::LoadU(ByteTag(), from), hn::Set(ByteTag(), flip));
    const Floats value = hn::ConvertTo(FloatTag(), hn::PromoteTo(hn::RebindToSigned<FloatTag>(), flipped));
    return hn::Mul(hn::Sub(value, hn::Add(zero.at(at, lanes), splat(flip))), scale.at(at, lanes));
  };
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) store(convert(x + i, i, kFloatLanes), y + i);
  if (i == count) return;
  uint8_t rest[kFloatLanes] = {};
  std::copy_n(x + i, count - i, rest);
  store_first(convert(rest, i, count - i), y + i, count - i);
}

void center_bytes(const uint8_t* x, bool is_signed, int zero, int16_t* y, int64_t count) {
  const hn::ScalableTag<int16_t> wide;
  const hn::CappedTag<int16_t, 8> narrow;
  const auto fills = [&](size_t lanes) { return count >= static_cast<int64_t>(lanes); };
  if (fills(hn::Lanes(wide))) return center_vectors(wide, x, flip_of(is_signed), zero, y, count);
  if (fills(hn::Lanes(narrow))) return center_vectors(narrow, x, flip_of(is_signed), zero, y, count);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<int16_t>(byte_value(x[i], is_signed) - zero);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(quantize_bytes);
HWY_EXPORT(dequantize_bytes);
HWY_EXPORT(center_bytes);

void quantize_bytes(const float* x, const RowScales& scales, bool multiplies, bool is_signed, uint8_t* y,
                    int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize_bytes)(x, scales, multiplies, is_signed, y, count);
}

void dequantize_bytes(const uint8_t* x, bool is_signed, const RowScales& scales, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize_bytes)(x, is_signed, scales, y, count);
}

void center_bytes(const uint8_t* x, bool is_signed, int zero, int16_t* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(center_bytes)(x, is_signed, zero, y, count);
}

}  // namespace lamina::kernels
#endif
