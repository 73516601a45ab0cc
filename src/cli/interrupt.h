#pragma once

#include <functional>
#include <string>

namespace lamina::cli {

/// From now on, SIGINT, SIGTERM and SIGHUP remove the temporary files and end the process with status 130.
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

/// Calls `write`, which makes the file `path` by way of a temporary one. An interrupt waits for it.
void write_uninterrupted(const std::string& path, const std::function<void()>& write);

}  // namespace lamina::cli
