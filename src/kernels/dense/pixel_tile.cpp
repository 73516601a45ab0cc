#include "kernels/dense/pixel_tile.h"

#include <atomic>

#include "kernels/dense/strip.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/pixel_tile.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE const float* weights_of(const PixelTile& tile, uint64_t channel) {
  return tile.weights + static_cast<int64_t>(channel / kPanel) * tile.panel_step + channel % kPanel;
}

/// Each lane takes the channel `Member` of its group.
template <int Group, int Member>
HWY_INLINE Floats spread(Floats x) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (Group > 1) return hn::Broadcast<Member>(x);
#endif
  return x;
}

/// One vector of sums for each pixel, in registers. Each lane sums the `Group` channels of its group.
template <int Pixels, int Group = 1>
class Sums {
 public:
  HWY_INLINE Sums() { LAMINA_UNROLLED(p, Pixels) sums_[p] = splat(0); }

  template <int Taps, int Slide>
  HWY_INLINE void add_vector(const PixelTile& tile, int64_t channel) {
    const float* const weights = weights_of(tile, channel);
    const float* const* inputs = tile.inputs;
    const int64_t at = tile.input_offset + channel;
    for (const int64_t tap : tile.runs) add_run<Taps, Slide>(inputs, at, weights + tap * kTapStep);
    for (const int64_t tap : tile.single_taps) add_run<1, 1>(inputs, at, weights + tap * kTapStep);
  }

  /// The same sums for fewer channels than a vector holds.
  HWY_INLINE void add_part(const PixelTile& tile, int64_t channel, int64_t count) {
    const float* const weights = weights_of(tile, channel);
    const float* const* inputs = tile.inputs;
    const int64_t at = tile.input_offset + channel;
    const int64_t place = (tile.column + channel) % Group;
    const auto read = [&](const float* pixel, int member) {
      if constexpr (Group == 1) return load_first(pixel + at, count);
      float lanes[kFloatLanes] = {};
      for (int64_t i = 0; i < count; ++i) lanes[i] = pixel[at + i - (place + i) % Group + member];
      return load(lanes);
    };
    const auto add_taps = [&](int64_t first, int taps, int slide) {
      for (int member = 0; member < Group; ++member) {
        for (int t = 0; t < taps; ++t) {
          const Floats weight = load_first(weights + (first + t) * kTapStep + member * kPanel, count);
          LAMINA_UNROLLED(p, Pixels)
          sums_[p] = hn::MulAdd(read(inputs[p * slide + t], member), weight, sums_[p]);
        }
      }
      inputs += (Pixels - 1) * slide + taps;
    };
    for (const int64_t tap : tile.runs) add_taps(tap, tile.shape.run_taps, tile.shape.slide);
    for (const int64_t tap : tile.single_taps) add_taps(tap, 1, 1);
  }

  /// `read(from)` and `write(value, to)` move as many lanes as there are outputs.
  template <class Read, class Write>
  HWY_INLINE void finish(const PixelTile& tile, const Bounds& bounds, int64_t column, Read read,
                         Write write) {
    const Epilogue& epilogue = *tile.epilogue;
    const int pixels = tile.pixels;
    if (epilogue.alpha != 1) LAMINA_UNROLLED(p, Pixels) sums_[p] = hn::Mul(sums_[p], splat(epilogue.alpha));
    if (epilogue.bias != nullptr) {
      const Floats bias = read(epilogue.bias + column);
      LAMINA_UNROLLED(p, Pixels) sums_[p] = hn::Add(sums_[p], bias);
    }
    if (tile.residual != nullptr) {
      LAMINA_UNROLLED(p, Pixels) {
        if (p < pixels) sums_[p] = hn::Add(sums_[p], read(tile.residual + p * tile.residual_step + column));
      }
    }
    if (bounds.clamps) {
      LAMINA_UNROLLED(p, Pixels) sums_[p] = clamp(sums_[p], splat(bounds.low), splat(bounds.high));
    }
    const int64_t step = tile.c_step;
    float* c = tile.c + column;
    LAMINA_UNROLLED(p, Pixels) {
      if (p >= pixels) break;
      write(sums_[p], c);
      c += step;
    }
  }

  HWY_INLINE void add_lanes() { LAMINA_UNROLLED(p, Pixels) sums_[p] = hn::SumOfLanes(FloatTag(), sums_[p]); }

 private:
  static constexpr int64_t kTapStep = Group * kPanel;

  template <int Taps, int Slide, int Member = 0>
  HWY_INLINE void add_run(const float* const*& inputs, int64_t at, const float* first_weight) {
    constexpr int kInputs = (Pixels - 1) * Slide + Taps;
    Floats weights[Taps];
    LAMINA_UNROLLED(t, Taps) weights[t] = load(first_weight + t * kTapStep + Member * kPanel);
    LAMINA_UNROLLED(x, kInputs) {
      const Floats input = spread<Group, Member>(load(inputs[x] + at));
      LAMINA_UNROLLED(p, Pixels) {
        const int tap = x - p * Slide;
        if (tap >= 0 && tap < Taps) sums_[p] = hn::MulAdd(input, weights[tap], sums_[p]);
      }
    }
    if constexpr (Member + 1 < Group) {
      // Loading the pixels again is quicker than spilling them, which the compiler would choose.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      return add_run<Taps, Slide, Member + 1>(inputs, at, first_weight);
    }
    inputs += kInputs;
  }

  Floats sums_[Pixels];
};

template <int Pixels, int Group>
HWY_NOINLINE void filter_part(const PixelTile& tile, int64_t channel, int64_t count) {
  Sums<Pixels, Group> sums;
  sums.add_part(tile, channel, count);
  sums.finish(
      tile, tile.epilogue->bounds(), tile.column + channel,
      [&](const float* from) { return load_first(from, count); },
      [&](Floats value, float* to) { store_first(value, to, count); });
}

template <int Pixels, int Taps, int Slide, int Group>
HWY_NOINLINE void filter(const PixelTile& tile) {
  const Bounds bounds = tile.epilogue->bounds();
  const bool holds_groups = kFloatLanes >= Group && tile.column % Group == 0;
  for (int64_t channel = tile.channels.begin, next = 0; channel < tile.channels.end; channel = next) {
    next = std::min((channel & -kFloatLanes) + kFloatLanes, tile.channels.end);
    if (next - channel < kFloatLanes || !holds_groups) {
      filter_part<Pixels, Group>(tile, channel, next - channel);
      continue;
    }
    Sums<Pixels, Group> sums;
    sums.template add_vector<Taps, Slide>(tile, channel);
    sums.finish(
        tile, bounds, tile.column + channel, [](const float* from) { return load(from); },
        [](Floats value, float* to) { store(value, to); });
  }
}

template <int Pixels, int Taps, int Slide>
struct Filter {
  static HWY_INLINE void run(const PixelTile& tile) { filter<Pixels, Taps, Slide, 1>(tile); }
};

template <int Pixels, int Taps, int Slide>
struct Sum {
  static HWY_NOINLINE void run(const PixelTile& tile) {
    Sums<Pixels> sums;
    const int64_t end = tile.channels.end;
    int64_t channel = 0;
    for (; channel + kFloatLanes <= end; channel += kFloatLanes) {
      sums.template add_vector<Taps, Slide>(tile, channel);
    }
    if (channel < end) sums.add_part(tile, channel, end - channel);
    sums.add_lanes();
    sums.finish(
        tile, tile.epilogue->bounds(), tile.column, [](const float* from) { return splat(*from); },
        [](Floats value, float* to) { *to = hn::GetLane(value); });
  }
};

template <template <int, int, int> class Kernel, int Pixels>
HWY_INLINE void run_with_shape(const PixelTile& tile) {
  const int taps = tile.shape.run_taps;
  if (tile.shape.slide == 2)
    return taps == 3 ? Kernel<Pixels, 3, 2>::run(tile) : Kernel<Pixels, 5, 2>::run(tile);
  if (taps == 3) return Kernel<Pixels, 3, 1>::run(tile);
  return taps == 5 ? Kernel<Pixels, 5, 1>::run(tile) : Kernel<Pixels, 7, 1>::run(tile);
}

}  // namespace

void filter_channels(const PixelTile& tile) {
  if (tile.shape.pixels == kTilePixels) return run_with_shape<Filter, kTilePixels>(tile);
  run_with_shape<Filter, kTilePixels - 1>(tile);
}

void mix_channels(const PixelTile& tile) {
  tile.shape.slide == 2 ? filter<kTilePixels, 3, 2, kQuad>(tile) : filter<kTilePixels, 3, 1, kQuad>(tile);
}

void sum_channels(const PixelTile& tile) { run_with_shape<Sum, kTilePixels>(tile); }

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(filter_channels);
HWY_EXPORT(mix_channels);
HWY_EXPORT(sum_channels);

void filter_channels(const PixelTile& tile) { HWY_DYNAMIC_DISPATCH(filter_channels)(tile); }
void mix_channels(const PixelTile& tile) { HWY_DYNAMIC_DISPATCH(mix_channels)(tile); }
void sum_channels(const PixelTile& tile) { HWY_DYNAMIC_DISPATCH(sum_channels)(tile); }

PixelTile::Shape pixel_tile_shape(int64_t pixels, int64_t taps, int64_t slide) {
  PixelTile::Shape shape{kTilePixels, 3, slide == 2 ? 2 : 1};
  if (ceil_div(pixels, kTilePixels - 1) == ceil_div(pixels, kTilePixels)) --shape.pixels;
  // The longest run among those that leave the fewest taps over.
  for (int length = 5; length <= (slide == 2 ? 5 : 7); length += 2) {
    if (taps % length <= taps % shape.run_taps) shape.run_taps = length;
  }
  return shape;
}

}  // namespace lamina::kernels
#endif
