#pragma once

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

  /// Offers each node to `replace`, which either replaces all of its outputs and returns true, or declines.
  void rewrite(FunctionRef<bool(Rewriter&)> replace);
  void simplify() {
    rewrite([](Rewriter&) { return false; });
  }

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

 private:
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
  const Node* current_ = nullptr;
  std::vector<ValueId> replacements_;  ///< By value; kNoValue if it stands.
  std::vector<int> producers_;         ///< By value: an index into the new nodes, or -1.
  std::vector<bool> is_read_;          ///< By value: a symbol is read from its elements.
};

}  // namespace lamina::compile
