// The machine's limits: multiply-adds from registers, and reads from main memory.

#include <benchmark/benchmark.h>

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "limits.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "base/machine.h"
#include "base/memory.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
constexpr int kSums = 12;

/// Returns the floating-point operations done.
int64_t multiply_add(int64_t steps, float* values) {
  hn::Vec<Tag> sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Set(Tag(), values[i]);
  const auto factor = hn::Set(Tag(), values[kSums]);
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(factor, factor, sum);
  }
  for (int i = 0; i < kSums; ++i) values[i] = hn::GetLane(sums[i]);
  return steps * kSums * 2 * static_cast<int64_t>(hn::Lanes(Tag()));
}

/// Reads four streams at once, as a product of a vector and packed weights does.
float read(const float* data, int64_t count) {
  constexpr int kStreams = 4;
  hn::Vec<Tag> sums[kStreams] = {};
  for (int64_t index = 0; index < count / kStreams; index += static_cast<int64_t>(hn::Lanes(Tag()))) {
#pragma GCC unroll 4
    for (int i = 0; i < kStreams; ++i)
      sums[i] = hn::Add(sums[i], hn::Load(Tag(), data + i * (count / kStreams) + index));
  }
  return hn::GetLane(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina {

HWY_EXPORT(multiply_add);
HWY_EXPORT(read);

void flops(benchmark::State& state) {
  float values[16] = {};
  int64_t done = 0;
  for ([[maybe_unused]] auto step : state) {
    benchmark::DoNotOptimize(values);
    done += HWY_DYNAMIC_DISPATCH(multiply_add)(100'000, values);
  }
  state.SetItemsProcessed(done);
}

void bytes(benchmark::State& state) {
  constexpr int64_t kBytes = int64_t{512} << 20;
  const std::shared_ptr<std::byte> memory = allocate_pages(kBytes);
  std::memset(memory.get(), 0, kBytes);
  for ([[maybe_unused]] auto step : state)
    benchmark::DoNotOptimize(
        HWY_DYNAMIC_DISPATCH(read)(reinterpret_cast<const float*>(memory.get()), kBytes / 4));
  state.SetItemsProcessed(state.iterations() * kBytes);
}

BENCHMARK(flops)->DenseThreadRange(1, std::min(usable_cpus(), 2))->UseRealTime();
BENCHMARK(bytes)->DenseThreadRange(1, std::min(usable_cpus(), 2))->UseRealTime();

}  // namespace lamina

BENCHMARK_MAIN();
#endif
