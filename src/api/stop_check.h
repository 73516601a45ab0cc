#pragma once

#include <chrono>

#include "base/error.h"
#include "lamina/lamina.hpp"

namespace lamina::api {

/// The progress callback of one call. It enforces the time limit and the cancel flag, and then tells the
/// caller's own callback.
class StopCheck {
 public:
  /// Starts the clock. A call that is cancelled already does not begin.
  explicit StopCheck(const RunOptions& options) : options_(options) {
    if (options.time_limit) {
      if (!(*options.time_limit >= 0))
        fail<InputError>("the time limit must be 0 or more seconds, not {}", *options.time_limit);
      start_ = Clock::now();
    }
    check_flag();
  }

  bool is_needed() const { return options_.progress || options_.time_limit || options_.cancel != nullptr; }

  void operator()(double done) const {
    check_flag();
    if (options_.time_limit && Seconds(Clock::now() - start_).count() >= *options_.time_limit)
      fail<CancelledError>("the call passed its time limit of {} s", *options_.time_limit);
    if (options_.progress) options_.progress(done);
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  void check_flag() const {
    if (options_.cancel != nullptr && options_.cancel->load()) throw CancelledError("the call was cancelled");
  }

  const RunOptions& options_;
  Clock::time_point start_;
};

}  // namespace lamina::api
