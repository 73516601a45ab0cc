#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <random>
#include <thread>

#include "api/c_fixture.h"
#include "lamina/lamina.hpp"

namespace {
std::atomic<int64_t> allocations = 0;
}

// Every allocation of Lamina's, a tensor's or an arena's too, makes at least one call of this.
[[gnu::noinline]] void* operator new(size_t bytes) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace lamina::testing {
namespace {

/// Over both phases of a call, after one that warms the cache.
template <class MakeLaunch>
int64_t allocations_of_a_hit(const MakeLaunch& make_launch, const std::vector<const void*>& inputs,
                             size_t outputs) {
  Floats result(outputs);
  std::vector<char> workspace(4 << 20);
  void* address = result.data();
  int64_t counts[2];
  for (int64_t& count : counts) {
    const int64_t before = allocations;
    check(lamina_run(make_launch().get(), inputs.data(), &address, workspace.data(), workspace.size()));
    count = allocations - before;
  }
  EXPECT_GT(counts[0], 0);
  return counts[1];
}

TEST(Cache, AHitOfAModelAllocatesNothing) {
  const auto context = make_context({{LAMINA_OPTION_THREADS, 2}});
  const auto model = load(context.get(), "examples/tiny_unet.onnx");
  const Sizes shape{1, 3, 64, 64};
  const lamina_tensor image = floats(shape);
  const std::vector<lamina_input> inputs{input(image)};
  const Floats pixels = ramp(3 * 64 * 64);
  EXPECT_EQ(allocations_of_a_hit([&] { return Launch(model.get(), call_of(inputs)); }, {pixels.data()},
                                 2 * 64 * 64),
            0);
}

TEST(Cache, AHitOfAnOperatorWithManyInputsAllocatesNothing) {
  constexpr size_t kCount = 300;
  const auto context = make_context();
  const Sizes one{1}, two{2};
  std::vector<lamina_tensor> members;
  for (size_t index = 0; index < kCount; ++index) members.push_back(floats(index % 2 == 0 ? one : two));
  const std::vector<lamina_input> inputs{{LAMINA_TENSOR_LIST, 0, kCount, members.data()}};
  const int64_t axis = 0;
  const lamina_attribute attribute{"axis", LAMINA_ATTRIBUTE_INT, 1, &axis};
  const Floats values{1, 2};
  const auto concat = [&] { return Launch(context.get(), {"Concat", 1, &attribute}, call_of(inputs)); };
  EXPECT_EQ(allocations_of_a_hit(concat, std::vector<const void*>(kCount, values.data()), 2 * kCount), 0);
}

Floats mix(const lamina_model* model, int64_t rows, int64_t columns) {
  const Floats x = ramp(rows * 4), z = ramp(rows * columns);
  return Launch(model, call_of({input(floats({rows, 4})), input(floats({rows, columns}))}))
      .run({x.data(), z.data()});
}

TEST(Cache, IsBoundedInEntriesAndBytesAndOffAtZero) {
  const auto fill = [](lamina_option limit) {
    const auto context = make_context({limit});
    const auto model = load(context.get(), "tests/api/models/mixer.onnx");
    for (int64_t rows = 1; rows <= 50; ++rows)
      EXPECT_EQ(mix(model.get(), rows, 2), mix(model.get(), rows, 2));
    return cache_info(context.get());
  };
  const lamina_cache_info few = fill({LAMINA_OPTION_CACHE_CAPACITY, 3});
  EXPECT_EQ(Sizes({few.hits, few.misses, few.entries}), (Sizes{50, 50, 3}));
  const lamina_cache_info none = fill({LAMINA_OPTION_CACHE_CAPACITY, 0});
  EXPECT_EQ(Sizes({none.hits, none.misses, none.entries, none.bytes}), (Sizes{0, 100, 0, 0}));
  const lamina_cache_info small = fill({LAMINA_OPTION_CACHE_BYTES, 64 << 10});
  EXPECT_LE(small.bytes, 64 << 10);
  EXPECT_LT(small.entries, 50);
  EXPECT_EQ(small.hits, 50);
}

TEST(Cache, AKeptLaunchOutlivesItsEntry) {
  const auto context = make_context({{LAMINA_OPTION_CACHE_CAPACITY, 1}});
  const Launch kept(context.get(), {"Neg"}, call_of({input(floats({2}))}));
  const Launch other(context.get(), {"Abs"}, call_of({input(floats({2}))}));
  const Floats x{1, -2};
  EXPECT_EQ(kept.run({x.data()}), (Floats{-1, 2}));
}

TEST(Cache, ModelsOfOneContextDoNotShareLaunches) {
  const auto context = make_context();
  for (const char* output : {"encoder1", "logits"}) {
    const auto model = load(context.get(), "examples/tiny_unet.onnx", {{LAMINA_OPTION_OUTPUT, 0, output}});
    EXPECT_EQ(Launch(model.get(), call_of({input(floats({1, 3, 4, 4}))})).shape()[1],
              output[0] == 'e' ? 8 : 2);
  }
}

/// Runs `step(random)` many times on each of eight threads, and counts the steps that return false.
template <class Step>
int wrong_of_eight_callers(const Step& step) {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int seed = 0; seed < 8; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 40; ++round) wrong += step(random) ? 0 : 1;
    });
  }
  for (std::thread& thread : threads) thread.join();
  return wrong;
}

TEST(Cache, EightThreadsCallOneModelWithMixedShapes) {
  const auto uncached = make_context({{LAMINA_OPTION_THREADS, 2}, {LAMINA_OPTION_CACHE_CAPACITY, 0}});
  const auto context = make_context({{LAMINA_OPTION_THREADS, 2}, {LAMINA_OPTION_CACHE_CAPACITY, 4}});
  const Floats pixels = ramp(3 * 32 * 16);
  const auto run = [&](const lamina_model* model, int64_t size) {
    return Launch(model, call_of({input(floats({1, 3, 4 * size + 4, 16}))})).run({pixels.data()});
  };
  std::vector<Floats> expected(8);
  const auto reference = load(uncached.get(), "examples/tiny_unet.onnx");
  for (int64_t size = 0; size < 8; ++size) expected[size] = run(reference.get(), size);

  const auto model = load(context.get(), "examples/tiny_unet.onnx");
  const Model owning = Model::load(Source::file(LAMINA_SOURCE_DIR "/examples/tiny_unet.onnx"),
                                   {.threads = 2, .cache_capacity = 4});
  EXPECT_EQ(
      0, wrong_of_eight_callers([&](std::mt19937& random) {
        const auto size = static_cast<int64_t>(random() % 8);
        const Tensor logits =
            owning
                .run({{"image", Tensor::borrow(DType::float32, {1, 3, 4 * size + 4, 16}, pixels.data())}})[0]
                .tensor;
        const Floats negated =
            Launch(context.get(), {"Neg"}, call_of({input(floats({size + 1}))})).run({pixels.data()});
        return run(model.get(), size) == expected[size] && negated.back() == -pixels[size] &&
               Floats(logits.data<float>(), logits.data<float>() + logits.size()) == expected[size];
      }));
}

TEST(Cache, EightThreadsCallAModelWithALoop) {
  const Model model =
      Model::load(Source::file(LAMINA_SOURCE_DIR "/tests/api/models/counter.onnx"), {.cache_capacity = 4});
  const Floats x = ramp(4);
  EXPECT_EQ(0, wrong_of_eight_callers([&](std::mt19937& random) {
              const auto trips = static_cast<int64_t>(random() % 5);
              const auto length = static_cast<int64_t>(random() % 4 + 1);
              const Tensor y = model
                                   .run({{"trips", Tensor::borrow(DType::int64, {}, &trips)},
                                         {"x", Tensor::borrow(DType::float32, {length}, x.data())}})[0]
                                   .tensor;
              return y.size() == (trips + 1) * length && y.data<float>()[y.size() - 1] == x[length - 1];
            }));
}

}  // namespace
}  // namespace lamina::testing
