#pragma once

// A protocol buffer as a tree, read without its schema.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::fuzz {

struct Item {
  enum class Kind : std::uint8_t { integer, real, text, blob, message };

  Kind kind = Kind::message;
  std::uint64_t tag = 0;  ///< The field's number and encoding.
  /// The tags of the field and of the two around it. It stands in for the schema.
  std::uint32_t role = 0;
  std::uint64_t integer = 0;
  std::string bytes;
  std::vector<Item> items;
};

/// Bytes that are no message become text or a blob.
Item decode(std::string_view bytes);
std::string encode(const Item& message);

std::string varint(std::uint64_t number);

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace lamina::fuzz
