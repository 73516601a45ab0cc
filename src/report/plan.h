#pragma once

#include "lamina/lamina.hpp"
#include "plan/target_inventory.h"
#include "report/port.h"

namespace lamina::report {

/// The outcome of a search for the largest size of a dim.
struct Largest {
  /// What forbids a larger one. With `none`, the search gave up while sizes still fitted.
  enum class Limit : std::uint8_t { budget, model, none };

  std::string dim;
  int64_t size = 0;
  Limit limit = Limit::none;
};

struct PlannedCall {
  const plan::Forecast& forecast;
  const plan::Sizing& sizing;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::optional<int64_t> budget;
  std::optional<Largest> largest;
  /// The source graph at these sizes, stored on the target. It is needed for the weights of a target that
  /// has formats, and for outputs whose sizes depend on data.
  std::optional<plan::Inventory> source;
};

Report plan_report(const PlannedCall& call);

/// A plan for every size within some ranges.
struct PlannedRanges {
  const compile::Program& program;
  const plan::Sizing& sizing;
  std::vector<sym::Range> ranges;  ///< By input symbol.
  plan::Inventory source;          ///< Stored on the target.
  std::optional<int64_t> budget;
};

Report plan_report(const PlannedRanges& plan);

}  // namespace lamina::report
