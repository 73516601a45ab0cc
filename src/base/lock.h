#pragma once

#include <mutex>

namespace lamina {

/// Holds a mutex for a scope. fork() waits until no thread has a Lock, so a child finds every mutex free and
/// what it guards whole. Locks may nest, and one may be held while waiting for a thread that takes another.
class Lock {
 public:
  explicit Lock(std::mutex& mutex);
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  std::mutex& mutex_;
};

/// As getpid(), without the system call.
int process_id();

}  // namespace lamina
