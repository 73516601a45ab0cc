// The commands that answer from sizes alone.

#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/syntax.h"
#include "cli/text.h"

namespace lamina::cli {
namespace {

Model load_without_weights(const ModelArguments& model) {
  Options options = parse_options(model);
  options.loads_weights = false;
  return Model::load(Source::file(model.path), options);
}

void print_report(const ModelArguments& model, const Report& report) {
  print(model.json ? report.json : report.summary);
}

}  // namespace

void plan(const ModelArguments& model, const CallArguments& call, const std::optional<std::string>& largest,
          const std::optional<std::string>& page) {
  const Model loaded = load_without_weights(model);
  const Regions regions = parse_regions(call.regions, loaded.outputs());
  const TargetOptions target{call.target, call.exact_sizes};
  const Report report =
      largest ? loaded.plan_largest(*largest, {}, regions, target) : loaded.plan({}, regions, target);
  if (page) write_uninterrupted(*page, [&] { loaded.save_plan_page(report, *page); });
  print_report(model, report);
}

void slice(const ModelArguments& model, const CallArguments& call) {
  const Model loaded = load_without_weights(model);
  print_report(model, loaded.slice(parse_regions(call.regions, loaded.outputs()), {}, {call.target}));
}

void slice_node(const ModelArguments& model, const CallArguments& call, const std::string& node,
                bool stored) {
  const NodeSlicer slicer =
      NodeSlicer::load(Source::file(model.path), node, parse_options(model), {call.target});
  print_report(model, slicer.slice(parse_regions(call.regions, slicer.outputs(stored)), stored));
}

}  // namespace lamina::cli
