#include "report/plan.h"

#include "api/load.h"
#include "api/model.h"
#include "api/sizes.h"
#include "base/out_of_memory.h"

namespace lamina {
namespace {

using Wishes = std::span<const runtime::OutputWish>;
using Limit = report::Largest::Limit;

// Where tiles make every size fit, the search ends at whichever of these comes first.
constexpr int64_t kMostLaunches = 1'000'000;
constexpr int64_t kLargestSize = int64_t{1} << 40;
/// Valid sizes that lie further apart than this are not found.
constexpr int64_t kWidestGap = 1 << 17;

plan::Sizing sizing_for(const TargetOptions& options) {
  plan::Sizing sizing{plan::Target::load(options.target), {}};
  for (const std::string& name : options.exact_sizes)
    sizing.exact.insert({name, formats::other_spelling(name)});
  return sizing;
}

report::PlannedCall call_of(const plan::Forecast& forecast, const plan::Sizing& sizing, Wishes wishes,
                            std::optional<int64_t> budget) {
  return {forecast, sizing, api::input_ports(*forecast.program, forecast.symbols),
          api::output_ports(*forecast.program, forecast.symbols, wishes), budget};
}

/// Whether a dim is left open that the user gave a range. A bound that the model's rules imply is no request
/// for upper bounds.
bool leaves_a_range(const compile::Program& program, const Options& options, const DimValues& dims) {
  const std::vector<sym::SymbolId> open = api::Sizes::open_dims(program, dims);
  return std::any_of(options.dims.begin(), options.dims.end(), [&](const auto& dim) {
    return dim.second.max &&
           std::find(open.begin(), open.end(), api::find_dim(program, dim.first)) != open.end();
  });
}

plan::Inventory store_source(Graph graph, const compile::Program& program, std::span<const sym::Range> ranges,
                             const plan::Sizing& sizing) {
  compile::DimBounds bounds;
  for (sym::SymbolId id = 0; id < std::ssize(ranges); ++id) bounds[program.symbols->name(id)] = ranges[id];
  plan::Inventory inventory = plan::bounded_inventory(std::move(graph), bounds);
  plan::store_on_target(inventory, sizing);
  return inventory;
}

int64_t launches_of(const plan::Forecast& forecast) {
  int64_t launches = 0;
  for (const plan::Forecast::Part& part : forecast.parts) launches += part.schedule.storage.launch_count;
  return launches;
}

/// Doubles a dim until the budget refuses it, and then bisects, over the sizes that the rules allow.
class SizeSearch {
 public:
  SizeSearch(const runtime::Executable& executable, Wishes wishes, sym::SymbolId dim, api::Sizes sizes)
      : executable_(executable), wishes_(wishes), dim_(dim), sizes_(std::move(sizes)) {}

  Limit run() {
    const int64_t first = sizes_.symbols()[dim_];
    const int64_t last = std::min(executable_.program().input_ranges[dim_].max, kLargestSize);
    // If no size is valid, or the smallest does not fit, this says why.
    adopt(valid_size(first, last).value_or(first));
    for (;;) {
      if (size_ >= kLargestSize || launches_of(best_) > kMostLaunches) return Limit::none;
      const int64_t aim = std::min(2 * size_, last);
      std::optional<int64_t> next = valid_size(aim, size_ + 1);
      if (size_ < last && !next) next = valid_size(aim, last);
      if (size_ >= last || !next)
        return last == kLargestSize && size_ > last / 2 ? Limit::none : Limit::model;
      try {
        if (!fits(*next)) return bisect(*next);
      } catch (const Overflow&) {
        return Limit::none;
      }
    }
  }

  int64_t size() const { return size_; }
  const plan::Forecast& forecast() const { return best_; }

 private:
  /// The first on the way from `from` to `to`, both included, that is above the best so far.
  std::optional<int64_t> valid_size(int64_t from, int64_t to) {
    const int64_t step = from <= to ? 1 : -1;
    for (int64_t size = from; size != to + step && std::abs(size - from) < kWidestGap; size += step) {
      sizes_.set(dim_, size);
      if (size > size_ && sizes_.obeys_rules()) return size;
    }
    return std::nullopt;
  }

  void adopt(int64_t size) {
    sizes_.set(dim_, size);
    best_ = executable_.forecast(sizes_.symbols(), wishes_);
    if (!best_.is_complete) {
      fail<UnsupportedError>(
          "the largest size cannot be found, because the model has a branch, a loop or a size that depends "
          "on data, whose memory is known only when it runs");
    }
    size_ = size;
  }

  bool fits(int64_t size) {
    try {
      adopt(size);
      return true;
    } catch (const BudgetError&) {
      return false;
    }
  }

  Limit bisect(int64_t refused) {
    while (refused - size_ > 1) {
      const int64_t middle = size_ + (refused - size_) / 2;
      const std::optional<int64_t> size = valid_size(middle, refused - 1);
      if (!size || !fits(*size)) refused = middle;
    }
    return Limit::budget;
  }

  const runtime::Executable& executable_;
  Wishes wishes_;
  sym::SymbolId dim_;
  api::Sizes sizes_;
  int64_t size_ = -1;
  plan::Forecast best_;
};

}  // namespace

Report Model::plan(const DimValues& dims, const Regions& regions, const TargetOptions& target) const try {
  const compile::Program& program = impl_->executable.program();
  const plan::Sizing sizing = sizing_for(target);
  const std::vector<runtime::OutputWish> wishes = impl_->wishes(regions);
  const auto source_within = [&](std::span<const sym::Range> ranges) {
    return store_source(api::load_graph(impl_->file, impl_->path, impl_->load_options), program, ranges,
                        sizing);
  };

  std::vector<sym::Range> ranges = program.input_ranges;
  if (leaves_a_range(program, impl_->load_options, dims)) {
    if (!regions.empty()) fail<InputError>("a plan for a region needs a size for each dim, not a range");
    // What the rules add to a range may rest on assumptions.
    for (sym::SymbolId id = 0; id < std::ssize(ranges); ++id) {
      const sym::Range declared = (*program.symbols)[id].declared;
      if (declared.max != sym::Range::kNoMax) ranges[id] = declared;
    }
    for (const auto& [name, size] : dims) ranges[api::find_dim(program, name)] = {size, size};
    return report::plan_report(
        report::PlannedRanges{program, sizing, ranges, source_within(ranges), impl_->engine.budget});
  }

  const plan::Forecast forecast = impl_->executable.forecast(api::Sizes(program, dims).symbols(), wishes);
  report::PlannedCall call = call_of(forecast, sizing, wishes, impl_->engine.budget);
  const auto is_unshaped = [](const report::Port& port) { return !port.shape; };
  if (sizing.target.has_formats() || std::any_of(call.outputs.begin(), call.outputs.end(), is_unshaped)) {
    for (size_t id = 0; id < ranges.size(); ++id) ranges[id] = {forecast.symbols[id], forecast.symbols[id]};
    call.source = source_within(ranges);
  }
  return report::plan_report(call);
} catch (const std::bad_alloc&) {
  throw OutOfMemory("out of memory while planning");
}

Report Model::plan_largest(const std::string& dim, const DimValues& others, const Regions& regions,
                           const TargetOptions& target) const try {
  if (target.target != TargetOptions().target)
    fail<UnsupportedError>(
        "the largest size can be found only for the target cpu, for which the tiles are chosen");
  const compile::Program& program = impl_->executable.program();
  const sym::SymbolId id = api::find_dim(program, dim);
  if (!impl_->engine.budget) fail<InputError>("finding the largest '{}' needs a memory budget", dim);
  for (const auto& other : others) {
    if (api::find_dim(program, other.first) == id)
      fail<InputError>("dim '{}' is the one to search for, so it cannot be given a size", dim);
  }
  const sym::Range range = program.input_ranges[id];
  DimValues dims = others;
  dims[dim] = std::clamp<int64_t>(1, range.min, range.max);
  const std::vector<runtime::OutputWish> wishes = impl_->wishes(regions);
  SizeSearch search(impl_->executable, wishes, id, api::Sizes(program, dims));
  const Limit limit = search.run();
  const plan::Sizing sizing = sizing_for(target);
  report::PlannedCall call = call_of(search.forecast(), sizing, wishes, impl_->engine.budget);
  call.largest = report::Largest{dim, search.size(), limit};
  return report::plan_report(call);
} catch (const std::bad_alloc&) {
  throw OutOfMemory("out of memory while planning");
}

}  // namespace lamina
