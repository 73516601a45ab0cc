#pragma once

// Each target takes any bytes. It may throw Error or std::bad_alloc; anything else is a finding.

#include <string_view>

#include "base/function_ref.h"
#include "lamina/tensor.hpp"

namespace lamina::fuzz {

/// An ONNX model, a GraphDef or a SavedModel: imports it, reads its constants, and infers its shapes.
void read_model(std::string_view input);
/// A checkpoint. Field 1 is the block of its index, 2 a shard, 3 a part to read, and 4 the block's
/// compression.
void read_bundle(std::string_view input);
/// A .npy, .npz or .pb file.
void read_arrays(std::string_view input);
/// A target's JSON.
void read_profile(std::string_view input);
/// One value for each option that has a syntax.
void read_options(std::string_view input);
/// Loads and runs a model. Field 1 is the model, 2 a seed for the options and the hostile values, 3 a feed,
/// and 4 the name of an output. A feed has a name, dims, elements, and the dims that it is declared with.
void run_graph(std::string_view input);

/// Runs a step, and returns whether it succeeded. Aborts if it breaks a LAMINA_ASSERT.
bool attempt(FunctionRef<void()> step);

/// Reads the first and the last byte, for the sanitizer to check.
void touch(const Tensor& tensor);

}  // namespace lamina::fuzz
