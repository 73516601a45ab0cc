#pragma once

#include "plan/arena.h"
#include "plan/interrupter.h"
#include "plan/schedule.h"

namespace lamina::plan {

/// Where in the arena everything of a schedule lies, found by walking all of its tiles.
struct Storage {
  struct Stored {
    TensorId owner = kNone;  ///< Whose storage it uses: its own, unless it overwrites an input.
    int buffer = kNone;
    std::span<int64_t> room;  ///< The extents that its storage has room for.
    bool is_whole = true;     ///< Its storage has the strides that the flow gave it.
    /// If set, it lies inside this tensor, from `host_start` on along `host_axis`, and its buffer is empty.
    TensorId host = kNone;
    int host_axis = 0;
    int64_t host_start = 0;
  };
  struct Scratch {
    int buffer = kNone;
    int64_t stride = 0;  ///< From one worker's to the next.
  };

  /// The tensor's own entry, or that of the host in whose buffer it lies.
  const Stored& outermost(TensorId id) const {
    return tensors[id].host == kNone ? tensors[id] : outermost(tensors[id].host);
  }

  std::vector<Stored> tensors;
  std::vector<Scratch> scratch;  ///< By position.
  std::vector<Buffer> buffers;
  int64_t arena_bytes = 0;
  std::shared_ptr<Pool<int64_t>> rooms;

  int64_t launch_count = 0;
  double flops = 0;  ///< With all that is computed more than once.
  double cycles = 0;
};

/// The result of a sample is a good guess at the sizes, but must not be run.
Storage lay_out(const Sequence& sequence, const Group& root, int threads, Coverage coverage = Coverage::all,
                Interrupter interrupter = {});

/// The kernel's own estimate, for only the part of its input that it is given.
ops::Work work_of(const Task& task, BoxSpan box, const ops::Part* part);

}  // namespace lamina::plan
