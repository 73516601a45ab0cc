#pragma once

#include "lamina/lamina.hpp"
#include "plan/trace.h"

namespace lamina::report {

/// In the Trace Event Format, which chrome://tracing and Perfetto open.
std::string chrome_trace(const plan::Trace& trace);

/// The mean time of a call by operator, and the nodes that take longest.
Report profile_report(const plan::Trace& trace);

}  // namespace lamina::report
