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

/// The same for all inputs, of any kind. Returns the values of the symbols.
std::vector<int64_t> bind_inputs(const compile::Program& program, std::span<const Data> inputs);

/// Reads a stage's own symbols from the registers.
void read_symbols(const compile::Stage& stage, std::span<const Data> registers, std::span<int64_t> symbols);

/// The values of a tape's slots.
std::vector<int64_t> evaluate_tape(const sym::Tape& tape, DimSpan symbols);

/// The same for a stage, whose rules it checks. Returns nothing unless the assumptions are known to hold.
std::optional<std::vector<int64_t>> evaluate_stage(const compile::Program& program, size_t stage,
                                                   DimSpan symbols);

/// Whether the first stage's slots show that an assumption is false. One that is unknown is not.
bool breaks_assumption(const compile::Program& program, DimSpan slots);

/// By input port of a segment: the strides of the tensor in its register.
std::vector<Dims> port_strides(const compile::Segment& segment, DimSpan slots,
                               std::span<const Data> registers);

/// Throws an InputError for the first of a stage's rules that is broken.
void check_rules(const compile::Program& program, const compile::Stage& stage, DimSpan symbols,
                 DimSpan slots);

}  // namespace lamina::runtime
