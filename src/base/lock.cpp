#include "base/lock.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace lamina {
namespace {

constexpr int kForking = -1;
constexpr std::chrono::microseconds kPause{50};

/// How many Locks there are, or kForking. A fork that still waits holds nobody up, so it cannot deadlock.
std::atomic<int> locks = 0;
std::atomic<int> known_process = 0;

void before_fork() {
  for (int none = 0; !locks.compare_exchange_strong(none, kForking); none = 0)
    std::this_thread::sleep_for(kPause);
}

void in_parent() { locks = 0; }

void in_child() {
  known_process = 0;
  locks = 0;
}

[[maybe_unused]] const int registered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

Lock::Lock(std::mutex& mutex) : mutex_(mutex) {
  for (int count = locks; count == kForking || !locks.compare_exchange_weak(count, count + 1);
       count = locks) {
    if (count == kForking) std::this_thread::sleep_for(kPause);
  }
  mutex_.lock();
}

Lock::~Lock() {
  mutex_.unlock();
  --locks;
}

int process_id() {
  if (known_process == 0) known_process = getpid();
  return known_process;
}

}  // namespace lamina
