#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#define LAMINA_API __attribute__((visibility("default")))

namespace lamina {

/// The base of every error that Lamina reports. Messages are written for the user.
class LAMINA_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model file is missing, broken or inconsistent.
class LAMINA_API ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is valid, but uses something that Lamina cannot run.
class LAMINA_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// An input or an option does not suit the model.
class LAMINA_API InputError : public Error {
 public:
  using Error::Error;
};

/// The call cannot run within the memory budget.
class LAMINA_API BudgetError : public Error {
 public:
  BudgetError(const std::string& message, std::int64_t minimum_bytes)
      : Error(message), minimum_bytes_(minimum_bytes) {}

  /// The smallest budget with which the refused work runs.
  std::int64_t minimum_bytes() const { return minimum_bytes_; }

 private:
  std::int64_t minimum_bytes_;
};

}  // namespace lamina
