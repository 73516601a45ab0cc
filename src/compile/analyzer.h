#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "compile/symbols.h"
#include "ops/inference.h"
#include "ops/operator.h"
#include "ops/registry.h"

namespace lamina::compile {

/// A condition on sizes, and where it comes from.
struct Rule {
  Expr condition;
  std::string node;
  std::string why;
};

using Types = std::deque<Type>;

struct GraphFacts;

/// What inference found for one node.
struct NodeFacts {
  std::shared_ptr<ops::Operator> op;  ///< Null if Lamina does not know the operator, or skipped the node.
  std::vector<Expr> params;
  std::uint32_t consumed = 0;
  std::optional<ops::Blocked> blocked;
  bool skipped = false;     ///< It depends on a blocked node.
  std::string unsupported;  ///< If not empty, what about it Lamina cannot run.
  std::vector<std::shared_ptr<GraphFacts>> subgraphs;
};

struct GraphFacts {
  std::vector<Type> arguments;
  Types types;  ///< By value.
  std::vector<NodeFacts> nodes;
  std::string failure;  ///< For a subgraph that can never run: why not. Then the rest is incomplete.
};

/// Infers shapes and values through a graph, and collects the rules that its inputs must obey.
class Analyzer final : public ops::Surroundings {
 public:
  struct Settings {
    /// Grants no assumption that is not proven.
    bool cautious = false;
    /// Leaves out what depends on a blocked node, which is compiled later, when more is known.
    bool skip_after_blocked = false;
  };

  Analyzer(Symbols& symbols, Settings settings) : symbols_(symbols), settings_(settings) {}

  /// Every type of the result is simplified with all that was learnt. Throws ModelError.
  GraphFacts infer(const Graph& graph, std::span<const Type> arguments);

  /// Infers one more node of a graph that `infer` has seen, and sets its outputs' entries in `types`.
  NodeFacts infer_node(const Graph& graph, const Node& node, Types& types);

  /// In the order found: each is simplified with those before it.
  const std::vector<Rule>& rules() const { return rules_; }
  /// The same, as few and plain conditions in no particular order.
  std::vector<Expr> plain_rules() const;
  /// Where one of these is false, neither the shapes nor the rules need hold.
  std::vector<Rule> assumptions() const;
  /// The rules and assumptions that hold a symbol other than the inputs' dims.
  std::vector<Rule> conditions_on_data() const;
  /// If so, a ModelError from `infer` may only mean that the model is valid nowhere inside the assumptions.
  bool has_assumed() const { return !assumptions_.empty(); }

  sym::Context& context() override { return symbols_.context(); }
  void require(Expr condition, std::string_view why) override;
  bool assume(Expr condition, std::string_view why) override;
  Expr new_size(std::string_view why, int64_t min, std::optional<Expr> max) override;
  bool is_from_input_sizes(Expr expr) const override { return symbols_.is_from_input_sizes(expr); }
  SubgraphResult infer_subgraph(size_t index, std::span<const Type> inputs, Expr condition) override;

 private:
  struct Assumption {
    enum class Kind : std::uint8_t {
      plain,
      remote,  ///< Only huge sizes break it.
      late,    ///< Made after the rules were found, so none of them rests on it.
    };
    Rule rule;
    Kind kind;
  };
  struct Current {
    const Node* node = nullptr;
    NodeFacts* facts = nullptr;
  };

  void infer_graph(const Graph& graph, std::span<const Type> arguments, GraphFacts& facts);
  void apply_rules(const Graph& graph, const Node& node, Types& types, NodeFacts& facts);
  ops::Inference::Result apply_or_forget(const ops::Definition& definition, const Node& node,
                                         std::span<const Type* const> inputs, NodeFacts& facts);
  void assume_unstretched(const Graph& graph, const Types& types);
  void locate_new_sizes(const Type& type, ValueId value, SymbolId first);
  void name_elements(const Value& value, ValueId id, Type& type);
  void note_sizes(const Type& type);
  bool is_read_anyway(Expr expr) const;
  void refresh(Type& type);
  Expr refreshed(Expr expr);
  std::vector<Assumption> needed_assumptions() const;

  Symbols& symbols_;
  Settings settings_;
  std::vector<Rule> rules_;
  std::vector<Assumption> assumptions_;
  std::unordered_set<Expr, sym::ExprHash> late_dims_;  ///< Dims that depend on data,
  std::unordered_set<SymbolId> late_sizes_;            ///< and the symbols in them.
  Current current_;
  int depth_ = 0;
};

}  // namespace lamina::compile
