// What a call pays for a shape that is not in the launch cache, beside what it pays to run.

#include <benchmark/benchmark.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "api/load.h"
#include "api/sizes.h"
#include "base/tensor.h"
#include "base/thread_pool.h"
#include "compile/compile.h"
#include "plan/plan.h"
#include "runtime/inputs.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

constexpr int kThreads = 2;

DimValues usual_dims(fs::path model) {
  return nlohmann::json::parse(std::ifstream(model.replace_extension(".json"))).at("dims").at("usual");
}

compile::Program compile_for_planning(const Source& source) {
  ThreadPool pool(1);
  compile::Program program = compile::compile(api::load_graph(api::read_source(source), source, {}), {},
                                              {.pool = &pool, .reads_weights = false});
  if (program.stages.size() != 1) fail<UnsupportedError>("the model's plan depends on its data");
  return program;
}

class Planner {
 public:
  explicit Planner(const fs::path& model)
      : program_(compile_for_planning(Source::file(model))),
        symbols_(api::Sizes(program_, usual_dims(model)).symbols()) {}

  /// All that a miss of the cache adds to a call, and the freeing of the plan that it evicts.
  void plan() const {
    const compile::Stage& stage = program_.stages.front();
    std::vector<int64_t> slots(stage.tape.slot_count());
    stage.tape.evaluate(symbols_, slots);
    runtime::check_rules(program_, stage, symbols_, slots);
    auto choice = plan::choose_schedule(stage.segment, {slots}, {kThreads});
    plan::Plan made(std::get<plan::Schedule>(std::move(choice)), kThreads);
    benchmark::DoNotOptimize(made);
  }

  /// Floats are normal. Integers are 1, which suits both an index and a mask.
  Feeds feeds() const {
    std::mt19937 random(0);  // NOLINT(cert-msc*)
    std::normal_distribution<float> normal;
    Feeds result;
    for (const report::Port& port : api::input_ports(program_, symbols_)) {
      const Tensor& tensor = result[port.name] = Tensor(port.dtype, to_vector(extents(port.region)));
      if (port.dtype == DType::float32) {
        std::generate_n(tensor.data<float>(), tensor.size(), [&] { return normal(random); });
      } else if (port.dtype == DType::int64) {
        std::fill_n(tensor.data<int64_t>(), tensor.size(), 1);
      } else {
        fail<UnsupportedError>("input '{}' is {}; expected float32 or int64", port.name, name_of(port.dtype));
      }
    }
    return result;
  }

 private:
  compile::Program program_;
  std::vector<int64_t> symbols_;
};

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// Plans and runs in turn, so the planner finds the CPU's caches as a real call leaves them.
void between_runs(benchmark::State& state, const fs::path& path) {
  const Planner planner(path);
  const Feeds feeds = planner.feeds();
  const Model model = Model::load(Source::file(path), {.threads = kThreads});
  std::vector<double> plans;
  std::vector<double> runs;
  while (state.KeepRunning()) {
    runs.push_back(seconds_of([&] { model.run(feeds); }));
    plans.push_back(seconds_of([&] { planner.plan(); }));
    state.SetIterationTime(plans.back());
  }
  state.counters["plan_ms"] = 1e3 * median(plans);
  state.counters["run_ms"] = 1e3 * median(runs);
  state.counters["percent"] = 100 * median(plans) / median(runs);
}

/// For a profiler.
void alone(benchmark::State& state, const fs::path& path) {
  const Planner planner(path);
  while (state.KeepRunning()) planner.plan();
}

void register_models(const fs::path& folder) {
  constexpr int kTurns = 21;
  std::set<fs::path> models;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".onnx") models.insert(entry.path());
  }
  const auto add = [](const std::string& kind, auto measure, const fs::path& path) {
    const auto guarded = [=](benchmark::State& state) {
      try {
        measure(state, path);
      } catch (const std::exception& error) {
        state.SkipWithError(error.what());
      }
    };
    return benchmark::RegisterBenchmark((kind + "/" + path.stem().string()).c_str(), guarded)
        ->Unit(benchmark::kMillisecond);
  };
  for (const fs::path& path : models)
    add("between_runs", between_runs, path)->UseManualTime()->Iterations(kTurns);
  for (const fs::path& path : models) add("alone", alone, path);
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc != 2 || !std::filesystem::is_directory(argv[1])) {
    std::cerr << "usage: planning_bench FOLDER_OF_MODELS [--benchmark_filter=REGEX]\n";
    return 2;
  }
  lamina::register_models(argv[1]);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
