#pragma once

#include "plan/flow.h"
#include "plan/local_box.h"

namespace lamina::plan {

/// Sets `needed` to the smallest box that holds what a task reads of one input, for a non-empty box of its
/// first output. Returns false if it reads nothing.
bool input_region(const Task& task, size_t input, BoxSpan box, std::span<Interval> needed);

/// The same, followed through any views to the tensor that has the storage. If `axis` is given, it goes in
/// as an axis of the output, and comes out as the axis of that tensor that moves with it, or as kNone.
bool root_region(const Flow& flow, const Task& task, size_t input, BoxSpan box, LocalBox& needed,
                 int* axis = nullptr);

/// Turns a non-empty box of a tensor, and perhaps one of its axes, into those of its root, likewise.
bool through_views(const Flow& flow, TensorId id, LocalBox& box, int* axis = nullptr);

/// One box for each tensor of a flow, which may be absent.
class Boxes {
 public:
  explicit Boxes(const Flow& flow);

  bool has(TensorId id) const { return present_[id] != 0; }
  std::span<Interval> operator[](TensorId id) {
    return {&intervals_[starts_[id]], starts_[id + 1] - starts_[id]};
  }
  BoxSpan operator[](TensorId id) const { return {&intervals_[starts_[id]], starts_[id + 1] - starts_[id]}; }

  void clear(TensorId id) { present_[id] = 0; }
  void clear() { std::fill(present_.begin(), present_.end(), 0); }
  void set(TensorId id, BoxSpan box);
  /// Grows a tensor's box to hold a non-empty one.
  void include(TensorId id, BoxSpan box);

 private:
  std::vector<Interval> intervals_;
  std::vector<std::uint32_t> starts_;
  std::vector<char> present_;
};

/// Widens the boxes of a task's outputs to what one launch writes when it covers them all. Returns false
/// if none of them is needed.
bool settle_outputs(const Task& task, Boxes& boxes);

/// Adds what a kernel reads to compute `box` to the boxes of the tensors that store its inputs. Where paths
/// meet again, as at a skip connection, the box holds the needs of all, so the producer runs once.
void include_inputs(const Flow& flow, const Task& task, BoxSpan box, Boxes& boxes);

/// The part of each stored tensor that the flow's outputs depend on.
Boxes needed_regions(const Flow& flow);

}  // namespace lamina::plan
