#pragma once

#include <utility>
#include <vector>

namespace lamina::runtime {

/// An empty vector with the capacity that this thread's last one had, so that a repeated call allocates
/// nothing however many items it needs.
template <class T>
class Reused : public std::vector<T> {
 public:
  Reused() : spare_(spare()) { this->swap(spare_); }
  ~Reused() {
    this->clear();
    if (this->capacity() > spare_.capacity()) this->swap(spare_);
  }
  Reused(const Reused&) = delete;
  Reused& operator=(const Reused&) = delete;

 private:
  static std::vector<T>& spare() {
    thread_local std::vector<T> items;
    return items;
  }

  std::vector<T>& spare_;
};

}  // namespace lamina::runtime
