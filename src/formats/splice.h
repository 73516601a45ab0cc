#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace lamina::formats {

/// A protocol buffer message that is put together from parts of another, which must outlive it, and new
/// fields. Long parts are never copied.
class Splice {
 public:
  /// Adds bytes of the source.
  void keep(std::string_view source);
  void add_bytes(std::uint32_t number, std::string_view payload);
  void add_message(std::uint32_t number, Splice message);

  /// Valid while this object is alive and unchanged.
  std::vector<std::string_view> pieces() const;

 private:
  struct Piece {
    std::string_view source;
    std::string then;  ///< New or short bytes, which follow.
  };

  void copy(std::string_view bytes);
  void add_header(std::uint32_t number, size_t length);

  std::vector<Piece> pieces_;
  size_t size_ = 0;
};

/// A field with its place in the source.
struct RawField {
  std::uint32_t number;
  std::string_view whole;    ///< From its tag to its end.
  std::string_view payload;  ///< Of a string or a message; otherwise empty.
};

/// Visits the fields of a message in order. Throws WireError.
void for_each_raw_field(std::string_view message, FunctionRef<void(const RawField&)> visit);

}  // namespace lamina::formats
