#pragma once

#include <chrono>

namespace lamina::cli {

/// Appears on standard error if that is a terminal and the work takes a while, and erases itself at the end.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `done` is between 0 and 1.
  void show(double done);

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  Clock::time_point due_;
  bool is_shown_ = false;
};

}  // namespace lamina::cli
