#include <algorithm>
#include <chrono>
#include <cmath>

#include "cli/commands.h"
#include "cli/dumps.h"
#include "cli/elements.h"
#include "cli/feeds.h"
#include "cli/interrupt.h"
#include "cli/json.h"
#include "cli/output_files.h"
#include "cli/progress_bar.h"
#include "cli/syntax.h"

namespace lamina::cli {
namespace {

std::string statistics(const Tensor& tensor) {
  const std::int64_t count = tensor.size();
  if (count == 0) return "empty";
  if (is_storage_type(tensor.dtype())) return "(a storage type: read its values from Python)";
  if (count == 1) return number_text(element(tensor, 0));
  double low = INFINITY;
  double high = -low;
  double sum = 0;
  std::int64_t nans = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const double value = element(tensor, index);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
  }
  if (nans == count) return "all NaN";
  return "min " + number_text(low) + ", mean " + number_text(sum / static_cast<double>(count - nans)) +
         ", max " + number_text(high) + (nans > 0 ? ", " + std::to_string(nans) + " NaN" : "");
}

/// Runs the model, and keeps the mapped inputs and outputs from piling up in memory.
std::vector<NamedTensor> run_streaming(const Model& model, const Feeds& feeds, RunOptions options) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kReleaseInterval{5};
  ProgressBar bar;
  Clock::time_point due = Clock::now() + kReleaseInterval;
  options.progress = [&](double done) {
    if (Clock::now() < due) return;
    for (const auto& feed : feeds) release_pages(feed.second);
    for (const auto& target : options.out) release_pages(target.second);
    bar.show(done);
    due = Clock::now() + kReleaseInterval;
  };
  return model.run(feeds, options);
}

void check_finite(const Model& model, const Feeds& feeds, std::optional<double> time_limit,
                  const std::vector<NamedTensor>& outputs) {
  model.trim();
  try {
    model.check_finite(feeds, {.time_limit = time_limit});
  } catch (const CancelledError& error) {
    throw CancelledError(std::string("--check-finite: ") + error.what());
  }
  for (const NamedTensor& output : outputs) {
    const std::int64_t count = holds_floats(output.tensor.dtype()) ? output.tensor.size() : 0;
    for (std::int64_t index = 0; index < count; ++index) {
      if (!std::isnan(element(output.tensor, index))) continue;
      throw InputError("output '" + output.name +
                       "' holds NaN, but no node makes one when each runs on its own. The cause is a fused "
                       "kernel's arithmetic, or other random numbers; try --deterministic");
    }
  }
}

/// A NaN that became an index or a size may be what stopped a call.
void look_for_cause(const Model& model, const Feeds& feeds, std::optional<double> time_limit) {
  try {
    check_finite(model, feeds, time_limit, {});
  } catch (const InputError&) {
    throw;
  } catch (const Error&) {
    return;  // A check that lacks the memory or the time must not hide the call's own error.
  }
}

}  // namespace

void run(const ModelArguments& model, const CallArguments& call, const RunArguments& arguments) {
  const std::string& output_folder = arguments.output_folder;
  const Source source = Source::file(model.path);
  Options load_options = parse_options(model);
  const std::vector<std::string> dumps = add_dumps(source, arguments.dumps, load_options);
  const Model loaded = Model::load(source, load_options);
  RunOptions options;
  options.time_limit = call.time_limit;
  std::vector<TensorInfo> usual = loaded.outputs();
  std::erase_if(usual, [&](const TensorInfo& output) {
    return std::find(dumps.begin(), dumps.end(), output.name) != dumps.end();
  });
  options.regions = parse_regions(call.regions, usual);
  for (const std::string& name : dumps) {
    if (!call.regions.empty()) options.regions.try_emplace(name);
  }
  const Feeds feeds = gather_feeds(loaded, call);
  std::optional<OutputFiles> files;
  if (!output_folder.empty()) {
    const auto shapes = loaded.output_shapes(feeds, options.regions);
    files.emplace(output_folder, loaded.outputs());
    for (const TensorInfo& output : loaded.outputs()) {
      const auto shape = shapes.find(output.name);
      if (shape == shapes.end()) continue;
      if (Tensor target = files->reserve(output, shape->second)) options.out[output.name] = std::move(target);
    }
  }
  if (!call.trace_path.empty()) options.profile.emplace();
  std::vector<NamedTensor> outputs;
  try {
    outputs = run_streaming(loaded, feeds, options);
  } catch (const InputError&) {
    if (arguments.checks_finite) look_for_cause(loaded, feeds, call.time_limit);
    throw;
  }
  if (options.profile)
    write_uninterrupted(call.trace_path, [&] { options.profile->save_trace(call.trace_path); });

  for (const auto& [name, tensor, sequence] : outputs) {
    if (!tensor) throw UnsupportedError("output '" + name + "' is not a tensor; choose others with --output");
  }
  // All files come before any text, which ends the process if its reader has gone.
  for (const NamedTensor& output : outputs) {
    if (files) files->save(output.name, output.tensor);
  }
  Json described = Json::object();
  for (const auto& [name, tensor, sequence] : outputs) {
    if (model.json) {
      described[name] = {{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
      if (files) described[name]["file"] = files->path_of(name);
    } else {
      print(one_line(name + ": " + std::string(name_of(tensor.dtype())) + ' ' + shape_text(tensor.shape()) +
                     (files ? " -> " + files->path_of(name) : "  " + statistics(tensor))));
    }
  }
  if (model.json) print_json({{"outputs", described}});
  if (arguments.checks_finite) check_finite(loaded, feeds, call.time_limit, outputs);
}

}  // namespace lamina::cli
