#pragma once

#include <string>

namespace lamina::cli {

/// From now on, SIGINT and SIGTERM remove the temporary files and end the process at once, with status 130.
void exit_on_interrupt();

/// An interrupt waits until this is destroyed. For the main thread, one at a time.
class Uninterrupted {
 public:
  Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted();

  /// The file need not exist by then.
  void remove_on_interrupt(const std::string& path);
};

}  // namespace lamina::cli
