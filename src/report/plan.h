#pragma once

#include "lamina/lamina.hpp"
#include "plan/forecast.h"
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
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::optional<int64_t> budget;
  std::optional<Largest> largest;
};

Report plan_report(const PlannedCall& call);

}  // namespace lamina::report
