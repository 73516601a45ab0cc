#pragma once

#include <unordered_map>

#include "compile/draft.h"
#include "compile/settings.h"
#include "ops/builder.h"

namespace lamina::compile {

/// Rebuilds a draft node by node. Each node that goes in is folded if it is constant, replaced by its
/// expressions if it only computes sizes, or else lowered, so what comes out can be planned.
class Rewriter final : public ops::Builder {
 public:
  Rewriter(Draft& draft, Analyzer& analyzer, Symbols& symbols, const Settings& settings)
      : draft_(draft), analyzer_(analyzer), symbols_(symbols), settings_(settings) {}

  /// The first pass, over nodes as the model gave them.
  void simplify();
  /// A later pass. Offers each node to `replace`, which either replaces all of its outputs and returns true,
  /// or adds nothing and declines. Nodes that lose their readers stay, for the caller to drop.
  void rewrite(FunctionRef<bool(Rewriter&)> replace);

  const Node& node() const override { return *current_; }
  const Type& type(ValueId value) const override { return draft_.types[value]; }
  const Node* producer(ValueId value) const override;
  bool is_frugal() const override {
    asked_if_frugal_ = true;
    return settings_.frugal;
  }
  bool was_asked_if_frugal() const { return asked_if_frugal_; }
  ValueIds add_node(std::string op, ValueIds inputs, Attributes attributes, size_t output_count) override;
  ValueId constant(Tensor tensor) override { return draft_.add_value(Type::of(std::move(tensor))); }
  ValueId ints(std::span<const Expr> elements) override;
  void replace_output(size_t index, ValueId value) override;

  // For `rewrite`. A node is the current one or a producer.

  /// How many inputs of live nodes name the value. Being a graph's output counts, and so does giving a
  /// symbol.
  int readers(ValueId value) const {
    return value != kNoValue && value < std::ssize(readers_) ? readers_[value] : 0;
  }
  const NodeFacts& facts(const Node& node) const;
  /// An input, even one that inference consumed, such as a list of axes. Of those, only the type may be used.
  ValueId operand(const Node& node, size_t index) const;
  /// The place of the value's producer in the order of running, or -1.
  int position(ValueId value) const {
    return value != kNoValue && value < std::ssize(producers_) ? producers_[value] : -1;
  }
  int next_position() const { return static_cast<int>(draft_.graph.nodes.size()); }
  /// Gives the nodes that are added from here on another label than the current node's.
  void set_label(std::string label) { current_->label = std::move(label); }
  /// Adds a node without inferring it: the operator is ready, and the one output has this type.
  ValueId add_inferred(std::string op, ValueIds inputs, NodeFacts facts, Type type);
  Draft& draft() { return draft_; }

 private:
  void rebuild(FunctionRef<void(Node&, NodeFacts&)> visit);
  void count_readers();
  void add_reader(ValueId value, int count = 1);
  void release_inputs(const Node& node);
  ValueId resolve(ValueId value) const;
  void emit(Node node, NodeFacts facts);
  void append(Node node, NodeFacts facts);
  bool is_known(ValueId value) const;
  void emit_known(ValueId value);
  bool fold(const Node& node, const NodeFacts& facts);

  Draft& draft_;
  Analyzer& analyzer_;
  Symbols& symbols_;
  const Settings& settings_;
  mutable bool asked_if_frugal_ = false;
  Node* current_ = nullptr;
  const NodeFacts* current_facts_ = nullptr;
  std::unordered_map<ValueId, ValueIds> operands_;  ///< By first output, for nodes that consumed an input.
  std::vector<int> readers_;
  std::vector<ValueId> replacements_;  ///< By value; kNoValue if it stands.
  std::vector<int> producers_;         ///< By value: an index into the new nodes, or -1.
  std::vector<bool> is_read_;          ///< By value: a symbol is read from its elements.
  int64_t foldable_bytes_ = 0;         ///< What folding may still write.
};

}  // namespace lamina::compile
