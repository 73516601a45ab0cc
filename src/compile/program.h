#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compile/analyzer.h"
#include "compile/outline.h"
#include "compile/signature.h"
#include "symbolic/tape.h"

namespace lamina::compile {

using Slot = sym::Tape::Slot;

/// Where a call keeps a value that outlives a segment: an input, an output, or one between stages.
using Register = std::int32_t;
inline constexpr Register kNoRegister = -1;

/// Nodes whose shapes all follow from the symbols known when the first starts, and so are planned as one.
struct Segment {
  struct Value {
    std::string name;
    DType dtype = DType::undefined;
    SmallVector<Slot> dims;
    Tensor constant;
  };
  struct Node {
    std::shared_ptr<const ops::PlannedOperator> op;
    const ops::KernelOperator* kernel = nullptr;  ///< The same, unless it is a view.
    std::string op_name;
    std::string label;
    ValueIds inputs;  ///< These index `values`.
    ValueIds outputs;
    SmallVector<Slot> params;
    int64_t packed_bytes = 0;
  };
  struct Port {
    ValueId value;
    Register where;
  };

  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A subgraph whose inputs are declared with what is known of its arguments.
struct Subgraph {
  Graph graph;
  std::vector<Guard> guards;
  std::string failure;  ///< If it can never run: why not.
};

struct DynamicNode {
  std::shared_ptr<const ops::DynamicOperator> op;
  std::string label;
  SmallVector<Register> inputs;
  SmallVector<Register> outputs;
  /// The operator's own, and then the bytes of each output, or 0 where only running tells.
  SmallVector<Slot> params;
  std::vector<Subgraph> subgraphs;
};

/// A step of a call: read symbols, check rules, run a segment, and perhaps one dynamic node.
struct Stage {
  struct Binding {
    SymbolId symbol;
    Origin::Kind kind;
    Register where;
    int index;
  };
  struct Check {
    Slot slot;
    Rule rule;
  };

  std::vector<Binding> bindings;  ///< Other than the dims of the inputs.
  sym::Tape tape;                 ///< For the checks, and the segment's dims and params.
  std::vector<SymbolId> symbols;  ///< Those that the tape reads, besides the dims of the inputs.
  std::vector<Slot> assumptions;  ///< If one is false, the call starts again on a cautious compilation.
  std::vector<Check> checks;
  Segment segment;
  std::optional<DynamicNode> dynamic;
  std::vector<Register> released;  ///< No later stage needs these.
};

/// A compiled graph, good for every input size. Input i is in register i.
struct Program {
  struct Output {
    std::string name;
    Register where;
    Type type;
  };

  std::unique_ptr<Symbols> symbols;
  Signature signature;
  std::vector<Output> outputs;
  std::vector<Stage> stages;
  std::vector<std::pair<Register, Tensor>> constants;  ///< For dynamic nodes, bindings and outputs.
  Register register_count = 0;

  /// The rules about the input dims, as a user should read them.
  std::vector<Expr> plain_rules;
  std::vector<sym::Range> input_ranges;  ///< By input symbol: the bounds that the rules imply.
  int64_t weight_bytes = 0;
  bool is_cautious = false;
  bool has_frugal_form = false;  ///< A frugal compilation would differ.
};

}  // namespace lamina::compile
