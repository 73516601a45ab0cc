#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "lamina/error.hpp"

namespace lamina::formats {

/// The bytes are not a protocol buffer, or not the expected one.
class WireError : public ModelError {
 public:
  using ModelError::ModelError;
};

/// One field of a protocol buffer message. Getters throw WireError if it is encoded as something else.
class Field {
 public:
  enum class Encoding : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

  Field(std::uint32_t number, Encoding encoding, std::string_view payload)
      : number_(number), encoding_(encoding), payload_(payload) {}

  std::uint32_t number() const { return number_; }
  std::int64_t integer() const;
  float real() const;
  /// A string, or a message.
  std::string_view bytes() const;

  /// The encoded items of a repeated field of numbers, whether it is packed or not.
  std::string_view items(Encoding item) const;
  void append_to(std::vector<std::int64_t>& list) const;
  void append_to(std::vector<float>& list) const;

 private:
  std::string_view expect(Encoding encoding) const;

  std::uint32_t number_;
  Encoding encoding_;
  std::string_view payload_;
};

/// Visits the fields of a message in order, without touching the contents of the long ones.
void for_each_field(std::string_view message, FunctionRef<void(const Field&)> visit);

/// Removes one varint from the front of `bytes`.
std::int64_t take_varint(std::string_view& bytes);

}  // namespace lamina::formats
