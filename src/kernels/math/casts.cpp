#include "kernels/math/casts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/math/casts.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

using detail::bits_of;
using detail::Ints;
using detail::IntTag;

// Highway's own 16-bit conversions truncate, or lose infinities, on some targets.

HWY_INLINE Ints ints(std::int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE Floats from_bits(Ints bits) { return hn::BitCast(FloatTag(), bits); }

HWY_INLINE Floats from_float16(Ints bits) {
  const Ints rest = hn::ShiftLeft<13>(hn::And(bits, ints(0x7FFF)));
  const Ints normal = hn::Add(rest, ints((127 - 15) << 23));
  const Floats tiny = hn::Sub(from_bits(hn::Add(normal, ints(1 << 23))), splat(0x1p-14f));
  Ints magnitude = hn::IfThenElse(hn::Lt(rest, ints(1 << 23)), bits_of(tiny), normal);
  magnitude = hn::IfThenElse(hn::Lt(rest, ints(31 << 23)), magnitude, hn::Or(rest, ints(255 << 23)));
  return from_bits(hn::Or(magnitude, hn::ShiftLeft<31>(hn::ShiftRight<15>(bits))));
}

/// Drops `kBits` low bits, rounding to nearest even.
template <int kBits>
HWY_INLINE Ints rounded_down_by(Ints bits) {
  const Ints odd = hn::And(hn::ShiftRight<kBits>(bits), ints(1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, odd), ints((1 << (kBits - 1)) - 1)));
}

HWY_INLINE Ints with_sign_of(Floats x, Ints magnitude, std::int32_t nan) {
  const Ints sign = hn::And(hn::ShiftRight<16>(bits_of(x)), ints(0x8000));
  return hn::Or(sign, hn::IfThenElse(hn::RebindMask(IntTag(), hn::IsNaN(x)), ints(nan), magnitude));
}

HWY_INLINE Ints to_float16(Floats x) {
  const Ints bits = bits_of(hn::Abs(x));
  // Adding a half rounds to the steps of a subnormal float16.
  const Ints tiny = hn::Sub(bits_of(hn::Add(hn::Abs(x), splat(0.5f))), bits_of(splat(0.5f)));
  const Ints normal = hn::Min(rounded_down_by<13>(hn::Sub(bits, ints((127 - 15) << 23))), ints(0x7C00));
  return with_sign_of(x, hn::IfThenElse(hn::Lt(bits, bits_of(splat(0x1p-14f))), tiny, normal), 0x7E00);
}

HWY_INLINE Ints to_bfloat16(Floats x) {
  return with_sign_of(x, rounded_down_by<16>(hn::Min(bits_of(hn::Abs(x)), ints(255 << 23))), 0x7FC0);
}

template <class From, class To, class Step>
HWY_INLINE void each_vector(const Row& row, Step step) {
  const From* from = row.input<From>(0);
  auto* to = static_cast<To*>(row.output);
  const int64_t count = row.count;
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes) step(from + i, to + i);
  if (i >= count) return;
  From source[kFloatLanes] = {};
  To target[kFloatLanes];
  for (int64_t lane = 0; lane < count - i; ++lane) source[lane] = from[i + lane];
  step(source, target);
  for (int64_t lane = 0; lane < count - i; ++lane) to[i + lane] = target[lane];
}

/// `Formula` takes the stored integers.
template <class From, class Formula>
RowKernel::Function widening(Formula /*formula*/) {
  return [](const RowKernel& /*kernel*/, const Row& row) HWY_ATTR {
    each_vector<From, float>(row, [](const From* from, float* to) HWY_ATTR {
      const auto stored = hn::LoadU(hn::Rebind<From, FloatTag>(), from);
      if constexpr (sizeof(From) == sizeof(float)) {
        store(Formula()(stored), to);
      } else {
        store(Formula()(hn::PromoteTo(IntTag(), stored)), to);
      }
    });
  };
}

template <class Formula>
RowKernel::Function halving(Formula /*formula*/) {
  return [](const RowKernel& /*kernel*/, const Row& row) HWY_ATTR {
    each_vector<float, std::uint16_t>(row, [](const float* from, std::uint16_t* to) HWY_ATTR {
      const hn::Rebind<std::uint16_t, FloatTag> tag;
      hn::StoreU(hn::DemoteTo(tag, Formula()(load(from))), tag, to);
    });
  };
}

}  // namespace

RowKernel::Function select_cast(DType from, DType to) {
  if (from == DType::float32 && to == DType::float16)
    return halving([](Floats x) HWY_ATTR { return to_float16(x); });
  if (from == DType::float32 && to == DType::bfloat16)
    return halving([](Floats x) HWY_ATTR { return to_bfloat16(x); });
  if (to != DType::float32) return nullptr;
  const auto number = [](Ints x) HWY_ATTR { return hn::ConvertTo(FloatTag(), x); };
  switch (from) {
    case DType::float16: return widening<std::uint16_t>([](Ints x) HWY_ATTR { return from_float16(x); });
    case DType::bfloat16:
      return widening<std::uint16_t>([](Ints x) HWY_ATTR { return from_bits(hn::ShiftLeft<16>(x)); });
    case DType::boolean:
      return widening<std::uint8_t>([](Ints x)
                                        HWY_ATTR { return hn::ConvertTo(FloatTag(), hn::Min(x, ints(1))); });
    case DType::uint8: return widening<std::uint8_t>(number);
    case DType::int8: return widening<std::int8_t>(number);
    case DType::int16: return widening<std::int16_t>(number);
    case DType::int32: return widening<std::int32_t>(number);
    default: return nullptr;
  }
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {
namespace {

/// Reads a narrow type, uint8 or float64. Writes a narrow type or float32.
template <bool kSaturate, Narrowing::Power kPower>
void narrow_row(const RowKernel& kernel, const Row& row) {
  const DType from = kernel.inputs[0];
  for (int64_t i = 0; i < row.count; ++i) {
    double value = 0;
    if (from == DType::float64) {
      value = row.input<double>(0)[i];
    } else {
      const std::uint8_t byte = row.input<std::uint8_t>(0)[i];
      value = from == DType::uint8 ? static_cast<float>(byte) : widen(from, byte);
    }
    if (kernel.output == DType::float32) {
      static_cast<float*>(row.output)[i] = static_cast<float>(value);
    } else {
      static_cast<std::uint8_t*>(row.output)[i] = narrow(kernel.output, value, {kSaturate, kPower});
    }
  }
}

template <bool kSaturate>
constexpr RowKernel::Function kNarrowRows[] = {narrow_row<kSaturate, Narrowing::Power::up>,
                                               narrow_row<kSaturate, Narrowing::Power::down>,
                                               narrow_row<kSaturate, Narrowing::Power::nearest>};

}  // namespace

HWY_EXPORT(select_cast);

RowKernel::Function vector_cast(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(select_cast)(from, to); }

RowKernel narrow_cast_kernel(DType from, DType to, Narrowing how) {
  constexpr float kCycles = 20;
  // A double would lose the low bits of a large integer, which are all that a wrapping cast keeps.
  const DType wide = is_integer(from) && is_narrow_integer(to) ? DType::uint8 : DType::float64;
  return {(how.saturate ? kNarrowRows<true> : kNarrowRows<false>)[static_cast<int>(how.power)],
          {is_narrow(from) ? from : wide},
          is_narrow(to) ? to : DType::float32,
          kCycles};
}

}  // namespace lamina::kernels
#endif
