#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace lamina {

[[noreturn]] inline void throw_errno(int code = errno) {
  throw std::system_error(code, std::generic_category());
}

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes the result of `open`, and throws std::system_error if that failed.
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) throw_errno();
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace lamina
