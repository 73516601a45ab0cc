#include "report/profile.h"

#include <map>

#include "base/format.h"
#include "report/json.h"
#include "report/table.h"

namespace lamina::report {
namespace {

using plan::Trace;

constexpr size_t kNodesInSummary = 12;

/// For one call.
struct Total {
  std::string op;
  std::string node;
  double launches = 0;
  double microseconds = 0;
  double flops = 0;
  double bytes = 0;

  /// Billions a second.
  double rate(double amount) const { return microseconds > 0 ? amount / microseconds / 1e3 : 0; }
};

std::string_view short_name(std::string_view op) { return op.starts_with("lamina.") ? op.substr(7) : op; }

/// The longest first.
std::vector<Total> totals_of(const Trace& trace, bool by_node) {
  const double weight = 1 / static_cast<double>(std::max<int64_t>(trace.calls, 1));
  std::map<std::pair<std::string_view, std::string_view>, Total> totals;
  for (const Trace::Step& step : trace.steps) {
    Total& total = totals[{short_name(step.op), by_node ? std::string_view(step.node) : ""}];
    total.launches += weight;
    total.microseconds += weight * (step.end - step.begin);
    total.flops += weight * step.flops;
    total.bytes += weight * step.bytes;
  }
  std::vector<Total> sorted;
  sorted.reserve(totals.size());
  for (auto& [key, total] : totals) {
    std::tie(total.op, total.node) = key;
    sorted.push_back(std::move(total));
  }
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const Total& a, const Total& b) { return a.microseconds > b.microseconds; });
  return sorted;
}

Json json_of(std::span<const Total> totals) {
  Json rows = Json::array();
  for (const Total& total : totals) {
    Json row{{"op", total.op},
             {"launches", total.launches},
             {"ms", total.microseconds / 1e3},
             {"gflops", total.rate(total.flops)},
             {"gb_per_s", total.rate(total.bytes)}};
    if (!total.node.empty()) row["node"] = total.node;
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string section(const std::string& title, std::span<const Total> totals, double all) {
  Table table;
  table.add({"operator", "launches", "ms", "share", "GFLOP/s", "GB/s"});
  for (const Total& total : totals) {
    table.add({total.op, text("{:.0f}", total.launches), text("{:.3f}", total.microseconds / 1e3),
               text("{:.1f}%", 100 * total.microseconds / all), text("{:.1f}", total.rate(total.flops)),
               text("{:.1f}", total.rate(total.bytes)), total.node});
  }
  return totals.empty() ? "" : table.section(title);
}

}  // namespace

std::string chrome_trace(const Trace& trace) {
  Json events = Json::array();
  for (const Trace::Step& step : trace.steps) {
    for (const Trace::Piece& piece : step.pieces) {
      events.push_back({{"name", short_name(step.op)},
                        {"ph", "X"},
                        {"pid", 0},
                        {"tid", piece.worker},
                        {"ts", piece.begin},
                        {"dur", piece.end - piece.begin},
                        {"args", {{"node", step.node}}}});
    }
  }
  return dump({{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}});
}

Report profile_report(const Trace& trace) {
  const std::vector<Total> operators = totals_of(trace, false);
  const std::vector<Total> nodes = totals_of(trace, true);
  double all = 1e-9;
  for (const Total& total : operators) all += total.microseconds;
  return {dump({{"operators", json_of(operators)}, {"nodes", json_of(nodes)}}),
          section("time by operator", operators, all) +
              section("slowest nodes", std::span(nodes).first(std::min(nodes.size(), kNodesInSummary)), all)};
}

}  // namespace lamina::report
