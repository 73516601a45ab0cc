#include "report/slice.h"

#include "api/load.h"
#include "api/model.h"
#include "api/node_formats.h"
#include "api/sizes.h"
#include "graph/prune.h"

namespace lamina {
namespace {

/// How many indices around the middle of an output's axis are probed. A period must show twice among them.
constexpr int64_t kProbes = 512;

/// What consecutive indices of an output's axis need of one axis of an input.
struct Trace {
  int64_t first = 0;   ///< The output index of `needs[0]`.
  int64_t length = 0;  ///< Of the input's axis.
  std::vector<Interval> needs;
};

/// The halo of aligned tiles, if the needs from `begin` to `end` repeat every `period` indices.
std::optional<report::Halo> halo_with_period(const Trace& trace, int64_t begin, int64_t end, int64_t period) {
  const std::vector<Interval>& needs = trace.needs;
  const int64_t step = needs[begin + period].begin - needs[begin].begin;
  if (step <= 0) return std::nullopt;
  report::Halo halo{period, step, INT64_MIN, INT64_MIN};
  for (int64_t index = begin; index < end; ++index) {
    if (index + period < end &&
        needs[index + period] != Interval{needs[index].begin + step, needs[index].end + step})
      return std::nullopt;
    const int64_t origin = (trace.first + index) / period * step;
    halo.before = std::max(halo.before, origin - needs[index].begin);
    halo.after = std::max(halo.after, needs[index].end - origin - step);
  }
  return halo;
}

/// Whether a halo also holds near the borders, where needs are clipped.
bool covers(const report::Halo& halo, const Trace& trace) {
  for (int64_t index = 0; index < std::ssize(trace.needs); ++index) {
    const int64_t origin = (trace.first + index) / halo.alignment * halo.step;
    const Interval need = trace.needs[index];
    if (!need.empty() && (need.begin < origin - halo.before || need.end > origin + halo.step + halo.after))
      return false;
  }
  return true;
}

std::optional<report::Halo> halo_of(const Trace& trace) {
  if (covers(report::Halo(), trace)) return report::Halo();
  // A need that touches a border may have been clipped, and so tells nothing.
  const auto is_inside = [&](Interval need) {
    return !need.empty() && need.begin > 0 && need.end < trace.length;
  };
  const auto first = std::find_if(trace.needs.begin(), trace.needs.end(), is_inside);
  const int64_t begin = first - trace.needs.begin();
  const int64_t end = std::find_if_not(first, trace.needs.end(), is_inside) - trace.needs.begin();
  for (int64_t period = 1; 2 * period <= end - begin; ++period) {
    const std::optional<report::Halo> halo = halo_with_period(trace, begin, end, period);
    if (halo && covers(*halo, trace)) return halo;
  }
  return std::nullopt;
}

/// Adds the input axes that move with one output axis. `needs_at(index)` gives the regions of all inputs.
template <class NeedsAt>
void add_links(std::span<const report::Port> inputs, int64_t length, const NeedsAt& needs_at,
               report::AxisLink link, std::vector<report::AxisLink>& links) {
  if (length < 2) return;
  const std::vector<Box> at_start = needs_at(0);
  const std::vector<Box> at_end = needs_at(length - 1);
  if (at_start == at_end && at_start == needs_at(length / 2)) return;
  const int64_t count = std::min(length, kProbes);
  const int64_t first = (length - count) / 2;
  std::vector<std::vector<Box>> probes;
  for (int64_t index = first; index < first + count; ++index) probes.push_back(needs_at(index));

  for (link.input = 0; link.input < inputs.size(); ++link.input) {
    for (link.axis = 0; link.axis < inputs[link.input].region.size(); ++link.axis) {
      Trace trace{first, (*inputs[link.input].shape)[link.axis]};
      Interval seen;
      bool moves = false;
      const auto note = [&](const std::vector<Box>& regions) {
        const Interval need = regions[link.input][link.axis];
        if (!need.empty()) moves |= !seen.empty() && seen != need;
        if (!need.empty()) seen = need;
        return need;
      };
      note(at_start);
      note(at_end);
      for (const std::vector<Box>& regions : probes) trace.needs.push_back(note(regions));
      if (!moves) continue;
      link.halo = halo_of(trace);
      links.push_back(link);
    }
  }
}

}  // namespace

Regions Model::input_regions(const Regions& outputs, const DimValues& dims) const {
  const api::Sizes sizes(impl_->executable.program(), dims);
  const std::vector<Box> boxes = impl_->executable.input_regions(sizes.symbols(), impl_->wishes(outputs));
  Regions regions;
  for (size_t index = 0; index < boxes.size(); ++index)
    regions[impl_->inputs[index].name] = runtime::slices_of(boxes[index]);
  return regions;
}

Report Model::slice(const Regions& outputs, const DimValues& dims, const TargetOptions& target) const {
  const plan::Target profile = plan::Target::load(target.target);
  const compile::Program& program = impl_->executable.program();
  const api::Sizes sizes(program, dims);
  const auto needs = [&](const Regions& regions) {
    return impl_->executable.input_regions(sizes.symbols(), impl_->wishes(regions));
  };
  const std::vector<Box> boxes = needs(outputs);
  std::vector<report::Port> inputs = api::input_ports(program, sizes.symbols());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].shape) inputs[index].region = boxes[index];
  }

  const std::vector<report::Port> results =
      api::output_ports(program, sizes.symbols(), impl_->wishes(outputs));
  std::vector<report::AxisLink> links;
  for (size_t output = 0; output < results.size(); ++output) {
    const report::Port& port = results[output];
    for (size_t axis = 0; axis < port.region.size(); ++axis) {
      std::vector<Slice> slices = runtime::slices_of(port.region);
      const auto needs_at = [&](int64_t index) {
        slices[axis] = {index, index + 1};
        return needs({{port.name, slices}});
      };
      add_links(inputs, (*port.shape)[axis], needs_at, {.output = output, .output_axis = axis}, links);
    }
  }

  report::OperandFormats formats;
  if (profile.has_formats()) {
    const Options& options = impl_->load_options;
    formats = api::port_formats(
        {api::load_graph(impl_->file, impl_->path, options), api::dim_bounds(options)}, profile);
    std::vector<bool> is_wanted(impl_->outputs.size(), outputs.empty());
    for (const auto& region : outputs) is_wanted[impl_->output_index(region.first)] = true;
    keep_flagged(formats.outputs, is_wanted);
  }
  return report::slice_report(inputs, results, links, formats);
}

}  // namespace lamina
