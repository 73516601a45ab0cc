#pragma once

namespace lamina::ops {

/// A kernel whose output is its inputs, one after another along an axis. The planner may have an input
/// computed in its place in the output, and the kernel then leaves it alone.
class Joining {
 public:
  virtual int joined_axis() const = 0;

 protected:
  ~Joining() = default;
};

}  // namespace lamina::ops
