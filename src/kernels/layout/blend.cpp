#include "kernels/layout/blend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/layout/blend.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

template <class D>
HWY_INLINE void blend_lanes(D d, const float* from, const int64_t* offsets, const float* weights,
                            int64_t count, float* to) {
  auto sum = hn::Mul(hn::Set(d, weights[0]), hn::LoadU(d, from + offsets[0]));
  for (int64_t k = 1; k < count; ++k) {
    sum = hn::Add(sum, hn::Mul(hn::Set(d, weights[k]), hn::LoadU(d, from + offsets[k])));
  }
  hn::StoreU(sum, d, to);
}

/// `Count` is the number of terms, or 0 for any.
template <int64_t Count>
void blend_counted(const float* HWY_RESTRICT from, const Terms terms, const Channels channels,
                   float* HWY_RESTRICT to, int64_t pixel_step) {
  const hn::ScalableTag<float> d;
  const hn::CappedTag<float, 1> one;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t count = Count != 0 ? Count : terms.count;
  const int64_t vectorised =
      channels.from_step == 1 && channels.to_step == 1 ? channels.count / lanes * lanes : 0;
  const int64_t* HWY_RESTRICT offsets = terms.offsets;
  const float* HWY_RESTRICT weights = terms.weights;
  if (channels.count == 1) {
    for (int64_t p = 0; p < terms.pixels; ++p) {
      blend_lanes(one, from, offsets + p * count, weights + p * count, count, to + p * pixel_step);
    }
    return;
  }
  for (int64_t p = 0; p < terms.pixels; ++p, offsets += count, weights += count, to += pixel_step) {
    int64_t c = 0;
    for (; c < vectorised; c += lanes) blend_lanes(d, from + c, offsets, weights, count, to + c);
    for (; c < channels.count; ++c) {
      blend_lanes(one, from + c * channels.from_step, offsets, weights, count, to + c * channels.to_step);
    }
  }
}

/// Term `entry` of a vector of pixels.
template <class D>
HWY_INLINE hn::Vec<D> planar_term(D d, const float* from, const PlanarTerms& terms, int64_t entry) {
  const hn::RebindToSigned<D> di;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto offsets = hn::LoadU(di, terms.offsets + entry);
  const std::int32_t first = terms.offsets[entry];
  const auto weights = hn::LoadU(d, terms.weights + entry);
  if (terms.offsets[entry + lanes - 1] - first >= lanes)
    return hn::Mul(weights, hn::GatherIndex(d, from, offsets));
  // When enlarging, one load holds them all.
  const auto within = hn::IndicesFromVec(d, hn::Sub(offsets, hn::Set(di, first)));
  return hn::Mul(weights, hn::TableLookupLanes(hn::LoadU(d, from + first), within));
}

/// Does whole vectors from pixel `p` on, and returns the first pixel that is left.
template <class D>
HWY_INLINE int64_t blend_vectors(D d, const float* from, const PlanarTerms terms, float* to, int64_t p) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; p + lanes <= terms.pixels; p += lanes) {
    auto sum = planar_term(d, from, terms, p);
    for (int64_t k = 1; k < terms.count; ++k)
      sum = hn::Add(sum, planar_term(d, from, terms, k * terms.pixels + p));
    hn::StoreU(sum, d, to + p);
  }
  return p;
}

}  // namespace

void blend_plane(const float* from, const PlanarTerms& terms, float* to) {
  const int64_t rest = blend_vectors(hn::CappedTag<float, kBlendOverread>(), from, terms, to, 0);
  blend_vectors(hn::CappedTag<float, 1>(), from, terms, to, rest);
}

void blend_pixels(const float* from, const Terms& terms, const Channels& channels, float* to,
                  int64_t pixel_step) {
  (terms.count == 2 ? blend_counted<2> : blend_counted<0>)(from, terms, channels, to, pixel_step);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(blend_pixels);
HWY_EXPORT(blend_plane);

void blend_planar(const float* from, const PlanarTerms& terms, float* to) {
  HWY_DYNAMIC_DISPATCH(blend_plane)(from, terms, to);
}

void blend(const float* from, const Terms& terms, const Channels& channels, float* to,
           std::int64_t pixel_step) {
  HWY_DYNAMIC_DISPATCH(blend_pixels)(from, terms, channels, to, pixel_step);
}

}  // namespace lamina::kernels
#endif
