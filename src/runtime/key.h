#pragma once

#include <string_view>

#include "base/box.h"
#include "runtime/reused.h"

namespace lamina::runtime {

/// Everything that a plan depends on, as numbers. Each record starts with a tag and each list with its
/// length, so a key can be read back in only one way, and different calls never share one.
class Key {
 public:
  enum class Tag : std::uint8_t {
    settings,
    model,
    stage,
    guard,
    op,
    attribute,
    call,
    input,
    absent,
    tensor,
    run,
    format,
    values,
    output,
  };

  void add(Tag tag, std::int32_t detail = 0) { add(int64_t{detail} * 256 + static_cast<int64_t>(tag)); }
  void add(int64_t word) { words_.push_back(word); }
  void add_list(DimSpan words) {
    add(std::ssize(words));
    for (const int64_t word : words) add(word);
  }
  void add_bytes(const void* bytes, size_t count) {
    add(static_cast<int64_t>(count));
    std::uint64_t word = 0;
    for (size_t index = 0; index < count; ++index) {
      word = word << 8 | static_cast<const std::uint8_t*>(bytes)[index];
      if (index % 8 == 7 || index + 1 == count) add(static_cast<int64_t>(word));
    }
  }
  void add_text(std::string_view text) { add_bytes(text.data(), text.size()); }

  size_t size() const { return words_.size(); }
  void truncate(size_t size) { words_.resize(size); }
  int64_t& operator[](size_t index) { return words_[index]; }
  DimSpan words() const { return words_; }

 private:
  Reused<int64_t> words_;
};

}  // namespace lamina::runtime
