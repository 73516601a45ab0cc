#pragma once

#include "plan/interrupter.h"
#include "plan/schedule.h"

namespace lamina::plan {

/// Finds the quickest way to cut a sequence into groups that fit in some memory.
///
/// For each position where a group could end, and each tiling of it, one typical tile is walked backwards.
/// That prices the groups that begin at every earlier position in one pass. Choosing among them is then a
/// shortest path, which is cheap to repeat for other budgets. Sizes are estimates; `lay_out` has the last
/// word.
class Search {
 public:
  struct Solution {
    std::vector<Group> groups;
    double cycles = 0;
    int64_t bytes = 0;
    double launches = 0;  ///< About how many its groups make.
  };

  /// `boxes` is what is needed of each tensor. At first, the only choice is not to tile.
  Search(const Sequence& sequence, Boxes boxes, int threads);

  double untiled_cycles() const { return cycles_before_.back(); }
  /// The part of them in which large intermediate tensors go to main memory and back.
  double waiting_cycles() const { return waiting_cycles_; }
  double flops() const { return flops_; }

  struct Scope {
    int64_t bytes;
    double excess_cycles;  ///< The most that a group may lose against not tiling.
    bool splits_reductions;
    bool is_quick;  ///< Looks only around tensors that are too large for the cache.
  };
  /// From now on chooses among the groups within a scope. Prices for more bytes, but otherwise the same
  /// scope, are used again.
  void explore(const Scope& scope, Interrupter interrupter);
  /// From now on the only choice is again not to tile.
  void restart() { current_ = 0; }
  /// About how long exploring takes when it is quick.
  double quick_exploring_cycles() const;

  std::optional<Solution> solve(int64_t bytes) const;
  /// The fewest bytes for which `solve` has an answer.
  int64_t floor() const;

 private:
  class Pricer;
  struct Option {
    Position begin;
    std::int32_t tiling;  ///< kNone: run each kernel whole.
    int64_t bytes;
    double cycles;
  };

  struct Menu {
    Scope scope{};
    std::vector<std::vector<Option>> options;  ///< By position: of the groups that end there.
    std::vector<Group> tilings;

    /// Takes the offered options, and those of `groups` that they refer to.
    void take(Position end, std::span<std::vector<Option>> offered, std::span<Group> groups);
  };

  /// Adds an option to some that have its begin, unless one is as small and as quick. Drops those that it
  /// beats.
  static void offer(std::vector<Option>& rivals, const Option& option);

  Menu price(const Scope& scope, Interrupter interrupter) const;
  void price_untiled();
  void choose_cuts();
  /// The most kernels that a group which ends there may hold.
  Position reach_of(Position end) const;
  bool follows_large_tensor(Position position) const;
  bool is_far(TensorId id) const;

  const Sequence& sequence_;
  Boxes boxes_;
  int threads_;
  double flops_ = 0;
  double waiting_cycles_ = 0;
  std::vector<int64_t> stored_bytes_;  ///< By tensor.
  // By position.
  std::vector<int64_t> bytes_across_;  ///< Made before it, and read at or after it.
  std::vector<int64_t> untiled_bytes_;
  std::vector<double> untiled_weights_;
  std::vector<double> cycles_before_;
  std::vector<bool> is_cut_;

  std::vector<Menu> menus_;  ///< The first has only the untiled kernels.
  size_t current_ = 0;
};

}  // namespace lamina::plan
