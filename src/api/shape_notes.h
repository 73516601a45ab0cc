#pragma once

#include "compile/analysis.h"
#include "formats/onnx/annotate.h"
#include "lamina/lamina.hpp"

namespace lamina::api {

/// The inferred types, in the form in which they are written into the model. It refers to the analysis.
formats::onnx::ModelNotes shape_notes(const compile::Analysis& analysis, const Options& options);

}  // namespace lamina::api
