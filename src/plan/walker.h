#pragma once

#include <deque>

#include "plan/schedule.h"

namespace lamina::plan {

/// The innermost group that holds a position.
const Group& group_at(const Group& root, Position position);

/// The innermost group in which a tensor is made and last read. Its storage holds what one tile of that
/// group needs.
const Group& home_of(const Sequence& sequence, const Group& root, TensorId id);

/// Goes through a schedule tile by tile. Measuring a plan and running it are the same walk, so the room that
/// the first finds is the room that the second needs.
class Walker {
 public:
  class Visitor {
   public:
    /// From now on a tensor's storage must hold `box`. What it holds of `kept`, a part of that, must survive;
    /// `kept` is null if nothing must.
    virtual void hold(TensorId id, BoxSpan box, const LocalBox* kept) = 0;
    virtual void launch(Position position, BoxSpan box, const ops::Part* part) = 0;

   protected:
    ~Visitor() = default;
  };

  Walker(const Sequence& sequence, const Group& root, Visitor& visitor, Coverage coverage = Coverage::all);

  void walk() { run_body(root_, sequence_.needed, 0); }

 private:
  class Strip;
  struct Reduction {
    Box output;
    int64_t seen = 0;
  };

  void run_body(const Group& group, const Boxes& boxes, size_t depth);
  void run_group(const Group& group, const Boxes& around, size_t depth);
  void reduce_part(const Group& group, const Boxes& around, BoxSpan tile, BoxSpan range, Reduction& state);
  bool lives_in(TensorId id, const Group& group) const { return id != kNone && homes_[id] == &group; }
  Boxes& boxes_at(size_t level);

  const Sequence& sequence_;
  const Group& root_;
  Visitor& visitor_;
  Coverage coverage_;
  std::vector<const Group*> homes_;  ///< By tensor; null outside the arena.
  std::deque<Boxes> levels_;
};

}  // namespace lamina::plan
