#pragma once

#include "ops/control/types.h"

namespace lamina::ops::control {

/// A loop that would make more trips fails, so that its counters are known not to overflow.
inline constexpr int64_t kMostTrips = int64_t{1} << 30;

/// The shape rule of a loop: finds types of the carried values that hold on every trip, then those at the
/// end.
///
/// It starts from the types at entry, and gives a symbol to each size or element that the body changes, until
/// none does. One that changes by the same amount on each trip is then restated by the trip's number.
class LoopRules {
 public:
  explicit LoopRules(Inference& node);

  /// The number of the current trip, from 0.
  Expr trip() const { return trip_; }

  /// The body takes `before`, the carried values, and `after`. Its results from `first_carried` on are the
  /// next carried values, and then the scan outputs. `condition` holds on every trip.
  void solve(std::span<const Type> before, std::span<const Type> entry, std::span<const Type> after,
             size_t first_carried, Expr condition);

  const Type& body_output(size_t index) const { return body_.outputs[index]; }
  const Locals& locals() const { return locals_; }

  /// Makes the body's rules the node's, for inputs for which `enters` holds.
  void require_body_rules(Expr enters);

  /// The type of a carried value after `trips`, which may be unknown.
  Type final_type(size_t index, std::optional<Expr> trips);

  /// The type of scan output `index`, stacked along a new axis. Adds the params from which `empty_stack`
  /// makes the result of no trips.
  struct Stack {
    DType dtype;
    int64_t axis;
    size_t first_param;
    size_t rank;
  };
  Type stacked_type(size_t index, int64_t axis, FunctionRef<Expr()> trips, std::vector<Stack>& stacks);
  static Tensor empty_stack(const Stack& stack, DimSpan params);

 private:
  /// A size or an element of a carried value.
  struct Position {
    Expr entry;
    Expr state;  ///< At the start of any trip.
    bool is_size;
    bool changes = false;
    std::optional<Expr> step;  ///< What each trip adds, if always the same.
    bool is_guess = false;     ///< The step is the first trip's, and each round checks it.
  };
  struct Carried {
    Type form;  ///< Says which positions there are.
    std::vector<Position> positions;
  };

  Carried start(Type form, const Type& entry) const;
  void infer_body(std::span<const Type> before, std::span<const Type> after, Expr condition);
  bool generalize_form(Type& form, const Type& in, const Type& out) const;
  bool widen(Carried& carried, const Type& in, const Type& out);
  bool find_steps(Carried& carried, const Type& in, const Type& out);
  std::optional<Expr> final_value(const Position& position, Expr out, std::optional<Expr> trips);

  Inference& node_;
  Locals locals_;
  Expr trip_;
  size_t first_carried_ = 0;
  std::vector<Carried> carried_;
  Surroundings::SubgraphResult body_;
};

}  // namespace lamina::ops::control
