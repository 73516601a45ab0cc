#pragma once

#include "compile/program.h"
#include "graph/data.h"

namespace lamina::runtime {

/// Throws InputError if a size is outside the bounds that the options gave an input dim.
void check_bounds(const compile::Program& program, sym::SymbolId id, int64_t size);

/// Checks a tensor against an input's declared dtype and shape, and records the dims that it gives.
/// `symbols` starts as all sym::Tape::kInvalid. Throws InputError.
void bind_tensor(const compile::Program& program, size_t input, DType dtype, DimSpan shape,
                 std::span<int64_t> symbols);

/// The same for any kind of value.
void bind_input(const compile::Program& program, size_t input, const Data& data, std::span<int64_t> symbols);

/// Throws an InputError for the first of a stage's rules that is broken.
void check_rules(const compile::Program& program, const compile::Stage& stage, DimSpan symbols,
                 DimSpan slots);

}  // namespace lamina::runtime
