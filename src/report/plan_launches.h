#pragma once

#include "compile/program.h"
#include "report/json.h"

namespace lamina::report {

/// The `nodes` of a plan: for each node of every stage, when its launch is decided. `sizes` are those of the
/// input dims in any call.
Json launch_kinds(const compile::Program& program, DimSpan sizes);

}  // namespace lamina::report
