#pragma once

#include "plan/schedule.h"

namespace lamina::plan {

/// Proposes ways to tile the kernels that end at a position.
class Tilings {
 public:
  /// `boxes` is what is needed of each tensor.
  Tilings(const Sequence& sequence, const Boxes& boxes, bool splits_reductions);

  /// Groups with their driver and loops. They begin at `earliest`, and the caller may shorten them.
  std::vector<Group> ending_at(Position earliest, Position end, double most_tiles) const;

 private:
  void propose(const Group& base, double most_tiles, std::vector<Group>& groups) const;

  const Sequence& sequence_;
  const Boxes& boxes_;
  bool splits_reductions_;
  std::vector<std::uint32_t> halo_axes_;  ///< By tensor: a bit for each axis along which a window has slid.
};

}  // namespace lamina::plan
