#pragma once

#include "base/function_ref.h"

namespace lamina::plan {

/// Lets a caller end a long search or walk, by throwing.
class Interrupter {
 public:
  Interrupter() = default;
  /// `progress` may be null. It is told that none of the call's work is done yet.
  explicit Interrupter(const FunctionRef<void(double)>* progress) : progress_(progress) {}

  /// Counts one small step of planning.
  void tick() {
    if (progress_ != nullptr && ++ticks_ % kTicksBetweenCalls == 0) (*progress_)(0);
  }

 private:
  static constexpr unsigned kTicksBetweenCalls = 512;

  const FunctionRef<void(double)>* progress_ = nullptr;
  unsigned ticks_ = 0;
};

}  // namespace lamina::plan
