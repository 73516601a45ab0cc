#pragma once

#include <string_view>

#include "base/error.h"
#include "base/tensor.h"
#include "graph/graph.h"
#include "graph/type.h"
#include "symbolic/context.h"

namespace lamina::ops {

class Operator;

/// What keeps a shape rule from finishing until the model runs. The node and all that depends on it are
/// then compiled as a variant, once that is known.
struct Blocked {
  enum class Need : std::uint8_t { rank, dims, value };
  size_t input;
  Need need;
};

/// What inference knows beyond one node. The compiler implements it.
class Surroundings {
 public:
  virtual sym::Context& context() = 0;

  /// Records an input rule: the node is invalid unless `condition` holds. Never state more than the
  /// standard demands. `why` is a short clause for the user, such as "the inner dims must agree".
  /// Throws ModelError if the condition can never hold.
  virtual void require(Expr condition, std::string_view why) = 0;

  /// Asks to rely on a condition that a valid input could break, but hardly ever does: that a size is exact
  /// as a float, say. If this returns false, take the exact way. Inputs that break a granted assumption
  /// run on a second compilation, in which only proven conditions are granted.
  virtual bool assume(Expr condition, std::string_view why) = 0;

  /// A symbol for a size that only running shows: at least `min`, and at most `max` if given. It must be,
  /// by itself, a dim of an output of this node (or a sequence's length, or an optional's presence).
  virtual Expr new_size(std::string_view why, int64_t min = 0, std::optional<Expr> max = {}) = 0;

  /// Whether an expression holds only sizes of the model's inputs, and nothing read from data.
  virtual bool is_from_input_sizes(Expr expr) const = 0;

  struct Requirement {
    Expr condition;
    std::string why;
  };
  struct SubgraphResult {
    std::string failure;       ///< If the subgraph can never run: why not. Then the rest is empty.
    std::vector<Type> inputs;  ///< Simplified with the same facts as the outputs, so the two can be compared.
    std::vector<Type> outputs;
    std::vector<Requirement> rules;
  };
  /// Infers one of the node's subgraphs, taking `condition` as true. Nothing learnt inside holds outside.
  /// The last call for each subgraph is the one that is reported and compiled.
  virtual SubgraphResult infer_subgraph(size_t index, std::span<const Type> inputs, Expr condition = 1) = 0;

 protected:
  ~Surroundings() = default;
};

/// A node, as its shape rule and value rule see it. Errors need not name the node; the caller adds that.
///
/// A getter that lacks what it is asked for throws Blocked, so rules are written for the known case. What
/// was set on the outputs before that is kept, and an output with no dtype gets the first input's.
class Inference {
 public:
  /// `inputs` has a null for each absent input.
  Inference(const Node& node, std::span<const Type* const> inputs, Surroundings& surroundings);

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  Surroundings& surroundings() const { return surroundings_; }
  void require(Expr condition, std::string_view why) { surroundings_.require(condition, why); }
  bool assume(Expr condition, std::string_view why) { return surroundings_.assume(condition, why); }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  /// Throws ModelError if the input is absent.
  const Type& input(size_t index) const;
  DType dtype(size_t index) const;
  const Shape& shape(size_t index) const;
  int rank(size_t index) const { return static_cast<int>(shape(index).size()); }
  /// The shape of an input that must have this rank. If its rank is unknown, analysis goes on with
  /// unknown dims.
  Shape shape(size_t index, int rank);
  Dims static_shape(size_t index) const;

  /// Throws ModelError unless all of these inputs that are present have one dtype, and returns it.
  DType common_dtype(size_t begin, size_t end) const;
  /// Makes the node one that can be analysed but not run, unless `supported`. `what` completes "Lamina
  /// cannot run ...": "float64 inputs".
  void runs_only_if(bool supported, std::string_view what);
  void runs_only_on(DType dtype, std::initializer_list<DType> supported);

  // These consume an input: the kernel does not get it, and nothing computes it just for this node.
  /// An integer tensor's elements. Those that depend on data are symbols that are read when it runs.
  std::vector<Expr> ints(size_t index);
  /// The same, for elements that must be numbers, such as axes.
  std::vector<int64_t> constant_ints(size_t index);
  const Tensor& constant(size_t index);
  void consume(size_t index);

  /// Checks an axis against a rank and makes it non-negative.
  static int axis(int64_t axis, int rank);
  /// Broadcasts two shapes as NumPy does, and requires that they can be.
  Shape broadcast(const Shape& a, const Shape& b);

  size_t output_count() const { return outputs_.size(); }
  bool has_output(size_t index) const {
    return index < node_.outputs.size() && node_.outputs[index] != kNoValue;
  }
  Type& output(size_t index) { return outputs_.at(index); }
  /// Does nothing for an index beyond the node's outputs. Dims must be provably, or by a rule, at least 0.
  void set_output(size_t index, DType dtype, Shape shape);
  /// For a rule about to be blocked that knows the rank already: gives the output unknown dims.
  void set_unknown_dims(size_t index, DType dtype, int rank);
  /// Does nothing unless the output's shape is static and within the limits on tracked values.
  void set_elements(size_t index, Elements elements);
  bool can_track(size_t output) const;

  /// Hands an expression's value to the axis map and the kernel, as the next of `Operands::params`.
  void add_param(Expr value) { params_.push_back(value); }

  /// The value rule of an operator that only moves elements of the inputs in `moved` (a bit an input; the
  /// last bit stands for all later ones): runs its own kernel or view on their positions. Does nothing
  /// unless those elements are known, the other inputs are constant, and shapes and params are static.
  void move_elements(const Operator& op, std::uint32_t moved = 1);

  struct Result {
    std::vector<Type> outputs;
    std::vector<Expr> params;
    std::uint32_t consumed = 0;
    std::optional<Blocked> blocked;
    std::string unsupported;
  };
  /// Runs an operator's rules.
  Result apply(Operator& op) &&;

 private:
  bool is_consumed(size_t index) const { return index < 32 && ((consumed_ >> index) & 1) != 0; }
  bool fold(const Operator& op);
  std::optional<std::vector<Tensor>> evaluate_on(const Operator& op, std::span<const Tensor> inputs,
                                                 DType output_dtype);

  const Node& node_;
  std::span<const Type* const> inputs_;
  Surroundings& surroundings_;
  std::vector<Type> outputs_;
  std::vector<Expr> params_;
  std::uint32_t consumed_ = 0;
  std::optional<Blocked> blocked_;
  std::string unsupported_;
};

}  // namespace lamina::ops
