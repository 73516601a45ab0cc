#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

namespace lamina {

/// Hands out short arrays that stay where they are until the pool is cleared or destroyed.
template <class T>
class Pool {
 public:
  /// The elements are value-initialised.
  std::span<T> take(std::size_t count) {
    if (blocks_.empty() || blocks_.back().size() + count > blocks_.back().capacity()) {
      const std::size_t grown = blocks_.empty() ? kFirstBlock : 2 * blocks_.back().capacity();
      blocks_.emplace_back().reserve(std::max(count, std::min(grown, kLargestBlock)));
    }
    std::vector<T>& block = blocks_.back();
    block.resize(block.size() + count);
    return {block.data() + block.size() - count, count};
  }

  std::span<T> copy(std::span<const T> items) {
    const std::span<T> result = take(items.size());
    std::copy(items.begin(), items.end(), result.begin());
    return result;
  }

  /// Keeps the largest block for reuse.
  void clear() {
    if (blocks_.empty()) return;
    blocks_.erase(blocks_.begin(), blocks_.end() - 1);
    blocks_.back().clear();
  }

  std::size_t bytes() const {
    std::size_t total = 0;
    for (const std::vector<T>& block : blocks_) total += block.capacity() * sizeof(T);
    return total;
  }

 private:
  static constexpr std::size_t kFirstBlock = 512 / sizeof(T) + 1;
  static constexpr std::size_t kLargestBlock = 32768 / sizeof(T) + 1;
  std::vector<std::vector<T>> blocks_;
};

}  // namespace lamina
