#include "cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

namespace lamina::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{200};
constexpr int kWidth = 40;

}  // namespace

ProgressBar::ProgressBar()
    : due_(::isatty(STDERR_FILENO) != 0 ? start_ + kRedrawInterval : Clock::time_point::max()) {}

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(double done) {
  const Clock::time_point now = Clock::now();
  if (now < due_) return;
  due_ = now + kRedrawInterval;
  is_shown_ = true;
  done = std::clamp(done, 0.0, 1.0);
  const std::string filled(static_cast<size_t>(done * kWidth), '#');
  const double seconds = std::chrono::duration<double>(now - start_).count();
  std::fprintf(stderr, "\r[%-*s] %3d%%  %.0f s\033[K", kWidth, filled.c_str(), static_cast<int>(done * 100),
               seconds);
}

}  // namespace lamina::cli
