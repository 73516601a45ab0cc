// What a call costs outside its kernels, and what many shapes do to resident memory.

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "api/c_fixture.h"

namespace lamina::testing {
namespace {

constexpr const char* kMixer = "tests/api/models/mixer.onnx";

/// Both phases, kernels included.
template <class MakeLaunch>
void time_calls(benchmark::State& state, const MakeLaunch& make_launch,
                const std::vector<const void*>& inputs) {
  Floats first(1024), second(1024);
  void* outputs[] = {first.data(), second.data()};
  std::vector<char> workspace(make_launch().workspace_bytes());
  for ([[maybe_unused]] auto step : state)
    check(lamina_run(make_launch().get(), inputs.data(), outputs, workspace.data(), workspace.size()));
}

void cached_add(benchmark::State& state) {
  const auto context = make_context();
  const Sizes shape{2, 4};
  const lamina_tensor tensor = floats(shape);
  const std::vector<lamina_input> inputs{input(tensor), input(tensor)};
  const Floats x = ramp(8);
  time_calls(state, [&] { return Launch(context.get(), {"Add"}, call_of(inputs)); }, {x.data(), x.data()});
}

void cached_softmax(benchmark::State& state) {
  const auto context = make_context();
  const Sizes shape{1, 8};
  const lamina_tensor tensor = floats(shape);
  const std::vector<lamina_input> inputs{input(tensor)};
  const int64_t axis = 1;
  const lamina_attribute attribute{"axis", LAMINA_ATTRIBUTE_INT, 1, &axis};
  const Floats x = ramp(8);
  time_calls(state,
             [&] {
               return Launch(context.get(), {"Softmax", 1, &attribute}, call_of(inputs));
             },
             {x.data()});
}

void cached_model_of_five_nodes(benchmark::State& state) {
  const auto context = make_context();
  const auto model = load(context.get(), kMixer);
  const Sizes shape{1, 4};
  const lamina_tensor tensor = floats(shape);
  const std::vector<lamina_input> inputs{input(tensor), input(tensor)};
  const Floats x = ramp(4);
  time_calls(state, [&] { return Launch(model.get(), call_of(inputs)); }, {x.data(), x.data()});
}

double resident_mib() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

/// Of a model, or with argument 1 of an operator.
void random_shapes(benchmark::State& state) {
  constexpr int64_t kLongest = 1024;
  const auto context = make_context();
  const auto model = load(context.get(), kMixer);
  const Floats values = ramp(kLongest * kLongest);
  std::mt19937 random(1);
  int64_t calls = 0;
  for ([[maybe_unused]] auto step : state) {
    const auto size = [&] { return static_cast<int64_t>(random() % kLongest + 1); };
    const Sizes wide{size(), size()}, narrow{wide[0], 4};
    const lamina_tensor x = floats(narrow), z = floats(wide);
    if (state.range(0) == 0) {
      Launch(model.get(), call_of({input(x), input(z)})).run({values.data(), values.data()});
    } else {
      Launch(context.get(), {"ReduceMax"}, call_of({input(z)})).run({values.data()});
    }
    if (++calls % 25'000 == 0) state.counters["MiB at " + std::to_string(calls)] = resident_mib();
  }
  state.counters["misses"] = static_cast<double>(cache_info(context.get()).misses);
}

BENCHMARK(cached_add);
BENCHMARK(cached_softmax);
BENCHMARK(cached_model_of_five_nodes);
BENCHMARK(random_shapes)->Iterations(100'000)->Arg(0)->Arg(1);

}  // namespace
}  // namespace lamina::testing

BENCHMARK_MAIN();
