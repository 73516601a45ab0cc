#pragma once

#include "compile/draft.h"
#include "compile/program.h"

namespace lamina::compile {

/// Drops the nodes on which neither an output, nor a size, nor one of the conditions depends.
void drop_dead_nodes(Draft& draft, const Symbols& symbols, std::span<const Rule> conditions);

/// Cuts a finished draft into the program's stages, and fills its outputs, constants and registers.
/// `packed_bytes` is by node, and `guards` belong to the variant node, if there is one.
void cut_into_stages(Draft& draft, std::span<const Rule> rules, std::span<const Rule> assumptions,
                     std::span<const int64_t> packed_bytes, const std::vector<Guard>& guards,
                     Program& program);

}  // namespace lamina::compile
