#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

namespace lamina {

/// Hands out short arrays that stay where they are until the pool is cleared or destroyed.
template <class T>
class Pool {
  static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(std::max_align_t));

 public:
  /// The caller must write each element before it reads it.
  std::span<T> take(std::size_t count) {
    reserve(count);
    T* const items = static_cast<T*>(block_.memory.get()) + block_.used;
    block_.used += count;
    return {items, count};
  }

  std::span<T> copy(std::span<const T> items) {
    const std::span<T> result = take(items.size());
    std::copy(items.begin(), items.end(), result.begin());
    return result;
  }

  /// Makes room for `count` more elements in one block.
  void reserve(std::size_t count) {
    if (!block_.memory || block_.used + count > block_.capacity) [[unlikely]]
      add_block(count);
  }

  /// Keeps the latest block for reuse.
  void clear() {
    full_.clear();
    block_.used = 0;
  }

  std::size_t bytes() const {
    std::size_t count = block_.capacity;
    for (const Block& block : full_) count += block.capacity;
    return count * sizeof(T);
  }

 private:
  static constexpr std::size_t kFirstBlock = 512 / sizeof(T) + 1;
  static constexpr std::size_t kLargestBlock = 32768 / sizeof(T) + 1;

  struct Release {
    void operator()(void* memory) const { ::operator delete(memory); }
  };
  struct Block {
    std::unique_ptr<void, Release> memory;
    std::size_t capacity = 0;
    std::size_t used = 0;
  };

  [[gnu::noinline]] void add_block(std::size_t count) {
    const std::size_t capacity = std::max(count, std::clamp(2 * block_.capacity, kFirstBlock, kLargestBlock));
    if (block_.memory) full_.push_back(std::move(block_));
    block_.memory.reset(::operator new(capacity * sizeof(T)));
    block_.capacity = capacity;
    block_.used = 0;
  }

  Block block_;
  std::vector<Block> full_;
};

}  // namespace lamina
