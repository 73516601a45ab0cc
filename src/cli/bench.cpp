#include <algorithm>
#include <chrono>

#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/interrupt.h"
#include "cli/json.h"
#include "cli/syntax.h"

namespace lamina::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 3;
constexpr double kMostProfiledRuns = 10;
constexpr double kProfiledMilliseconds = 500;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::string duration_text(double milliseconds) {
  if (milliseconds < 1) return number_text(milliseconds * 1e3) + " us";
  return milliseconds < 1e3 ? number_text(milliseconds) + " ms" : number_text(milliseconds / 1e3) + " s";
}

}  // namespace

void bench(const ModelArguments& model, CallArguments call, int runs, double seconds) {
  const Clock::time_point load_start = Clock::now();
  const Model loaded = Model::load(Source::file(model.path), parse_options(model));
  const double load = milliseconds_since(load_start);

  call.random = true;
  const Feeds feeds = gather_feeds(loaded, call);
  RunOptions options;
  options.regions = parse_regions(call.regions, loaded.outputs());
  const auto time_call = [&] {
    const Clock::time_point start = Clock::now();
    loaded.run(feeds, options);
    return milliseconds_since(start);
  };

  // The first call also plans, and finds its memory and caches cold, so it is reported by itself.
  const double first = time_call();
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (runs > 0 ? std::ssize(times) < runs
                  : times.size() < kFewestRuns || milliseconds_since(start) < seconds * 1e3) {
    times.push_back(time_call());
  }
  std::sort(times.begin(), times.end());
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  const double p90 = times[times.size() * 9 / 10];

  // Tracing takes time, so these calls are not among those above.
  options.profile.emplace();
  for (double spent = 0, calls = 0; calls < kMostProfiledRuns && spent < kProfiledMilliseconds; ++calls)
    spent += time_call();
  if (!call.trace_path.empty())
    write_uninterrupted(call.trace_path, [&] { options.profile->save_trace(call.trace_path); });
  const Report profile = options.profile->report();

  if (model.json) {
    Json inputs = Json::object();
    for (const auto& [name, tensor] : feeds) inputs[name] = tensor.shape();
    Json document{{"inputs", inputs},     {"load_ms", load},     {"first_ms", first},
                  {"runs", times.size()}, {"median_ms", median}, {"min_ms", times.front()},
                  {"p90_ms", p90}};
    document.update(Json::parse(profile.json));
    return print_json(document);
  }
  for (const auto& [name, tensor] : feeds)
    print("input       " + one_line(name) + ' ' + shape_text(tensor.shape()));
  print("load        " + duration_text(load));
  print("first call  " + duration_text(first));
  print("median      " + duration_text(median) + "  (min " + duration_text(times.front()) + ", p90 " +
        duration_text(p90) + ", " + std::to_string(times.size()) + " calls)");
  print(profile.summary);
}

}  // namespace lamina::cli
