#pragma once

#include "compile/analysis.h"
#include "plan/target.h"
#include "report/slice.h"

namespace lamina::api {

/// By node of a model's file: the formats in which a target's operator reads and writes its operands.
std::vector<report::OperandFormats> node_formats(const compile::Analysis& analysis,
                                                 const plan::Target& target);

/// Those in which the model's inputs are first read, and its outputs written.
report::OperandFormats port_formats(const compile::Analysis& analysis, const plan::Target& target);

}  // namespace lamina::api
