#pragma once

#include "base/error.h"
#include "base/tensor.h"
#include "graph/graph.h"
#include "graph/type.h"
#include "ops/operator.h"

namespace lamina::ops {

/// Spells one node out in other operators. Each new node is inferred at once, so its type can be used.
///
/// Getters that lack what they are asked for leave the recipe, and the node is compiled when that is known.
class Expander {
 public:
  virtual const Node& node() const = 0;
  const Attributes& attributes() const { return node().attributes; }
  size_t input_count() const { return node().inputs.size(); }
  size_t output_count() const { return node().outputs.size(); }
  bool has_output(size_t index) const { return index < output_count() && node().outputs[index] != kNoValue; }
  /// kNoValue for an absent input.
  virtual ValueId input(size_t index) const = 0;
  /// Does nothing for an absent output.
  virtual void set_output(size_t index, ValueId value) = 0;

  /// An input rule, as in Inference. It may not hold a size that a node of this recipe reads from data.
  virtual void require(Expr condition, std::string_view why) = 0;
  /// As in Inference. Unlike a rule, it does not become a fact.
  virtual bool assume(Expr condition, std::string_view why) = 0;
  virtual void runs_only_if(bool supported, std::string_view what) = 0;

  virtual const Type& type(ValueId value) const = 0;
  DType dtype(ValueId value) const;
  Shape shape(ValueId value) const;
  int rank(ValueId value) const { return static_cast<int>(shape(value).size()); }
  /// The same value, which must have this rank. If its rank is unknown, analysis goes on with unknown dims.
  virtual ValueId with_rank(ValueId value, int rank, std::string_view name) = 0;
  /// An integer tensor's elements. Those that depend on data are symbols that are read when it runs.
  std::vector<Expr> ints(ValueId value) const;
  /// The same, for elements that must be numbers, such as axes.
  std::vector<int64_t> constant_ints(ValueId value) const;
  const Tensor& constant_of(ValueId value) const;
  /// For a size that must be a number. If it is not, the model is compiled again for each of its values.
  int64_t fixed(Expr size) const;

  virtual ValueIds add_node(std::string op, ValueIds inputs, Attributes attributes, size_t output_count) = 0;
  ValueId operator()(std::string op, ValueIds inputs, Attributes attributes = {}) {
    return add_node(std::move(op), std::move(inputs), std::move(attributes), 1)[0];
  }
  virtual ValueId constant(Tensor tensor) = 0;
  /// A 1-D int64 tensor.
  virtual ValueId list(const Shape& elements) = 0;
  /// An int64 scalar.
  ValueId integer(Expr value) { return reshape(list({value}), {}); }
  ValueId number(DType dtype, double value) { return constant(scalar(dtype, value)); }

  ValueId cast(ValueId value, DType to);
  ValueId reshape(ValueId value, const Shape& to);
  ValueId expand(ValueId value, const Shape& to) { return (*this)("Expand", {value, list(to)}); }
  ValueId transpose(ValueId value, std::vector<int64_t> permutation);
  /// The `length` indices from `start` along one axis. The recipe has required that they exist.
  ValueId narrow(ValueId value, int axis, Expr start, Expr length);

 protected:
  enum class Lack : std::uint8_t { rank, dims, value };
  ~Expander() = default;

  [[noreturn]] virtual void wait_for(ValueId value, Lack lack) const = 0;
  [[noreturn]] virtual void wait_for(Expr size) const = 0;
};

/// An operator whose whole definition is a recipe. That runs twice: its types are the shape and value rules,
/// and its nodes are the lowering.
class Expansion final : public Operator {
 public:
  using Recipe = void (*)(Expander&);
  explicit Expansion(Recipe recipe) : recipe_(recipe) {}

  void infer(Inference& node) override;
  bool lower(Builder& builder) const override;

 private:
  Recipe recipe_;
  std::vector<bool> granted_;  ///< The answers to `assume`, which both runs must share.
};

inline bool is_expansion(const Operator& op) { return dynamic_cast<const Expansion*>(&op) != nullptr; }

}  // namespace lamina::ops
