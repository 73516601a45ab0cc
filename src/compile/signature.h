#pragma once

#include <map>
#include <string>
#include <vector>

#include "compile/symbols.h"
#include "graph/type.h"

namespace lamina::compile {

/// The user's bounds on input dims, by their names in the file or as symbols.
using DimBounds = std::map<std::string, sym::Range>;

/// What a caller must pass as one input.
struct InputSpec {
  struct Axis {
    int64_t size = -1;     ///< Either this,
    SymbolId symbol = -1;  ///< or the value of this. With neither, anything goes.
  };
  std::string name;
  ValueId value = kNoValue;
  DeclaredType declared;
  std::vector<Axis> axes;  ///< If the rank is known.
  bool is_needed = true;   ///< If nothing reads it, it may be left out, and its own dims stay unknown.
};

struct Signature {
  std::vector<InputSpec> inputs;
  std::vector<Type> types;
};

/// Makes a symbol of each free dim of the graph's inputs. Throws InputError for a bound that names none.
Signature declare_inputs(const Graph& graph, const DimBounds& bounds, Symbols& symbols);

[[noreturn]] void refuse_dim_name(const std::string& name, const Symbols& symbols);

/// Gives a graph's inputs what is known of the arguments that it will be called with, in a form that
/// refers to no context. An argument that is a constant makes the input one.
void declare_arguments(Graph& graph, std::span<const Type> arguments, const Symbols& symbols);

}  // namespace lamina::compile
