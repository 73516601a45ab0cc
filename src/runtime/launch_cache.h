#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/box.h"
#include "lamina/lamina.hpp"

namespace lamina::runtime {

/// Everything that a plan depends on, as numbers. Lists carry their length, so that different calls never
/// give the same key.
class Key {
 public:
  void add(int64_t word) { words_.push_back(word); }
  void add_list(DimSpan words) {
    add(std::ssize(words));
    words_.insert(words_.end(), words.begin(), words.end());
  }
  DimSpan words() const { return words_; }

 private:
  SmallVector<int64_t, 128> words_;
};

/// The most recently used plans, up to a number of them and of bytes. Safe for concurrent use.
class LaunchCache {
 public:
  static constexpr int64_t kDefaultBytes = int64_t{16} << 20;

  explicit LaunchCache(int64_t capacity, int64_t byte_limit = kDefaultBytes)
      : capacity_(capacity), byte_limit_(byte_limit) {}

  /// Null on a miss. A hit compares the whole key, and allocates nothing.
  std::shared_ptr<const void> find(const Key& key);
  void insert(const Key& key, std::shared_ptr<const void> value, size_t bytes);
  void clear();
  CacheInfo info() const;

 private:
  struct Entry {
    std::vector<int64_t> key;
    std::shared_ptr<const void> value;
    int64_t bytes;
  };
  struct Hash {
    size_t operator()(DimSpan words) const;
  };
  struct Equal {
    bool operator()(DimSpan a, DimSpan b) const { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
  };

  const int64_t capacity_;
  const int64_t byte_limit_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  ///< The most recently used first.
  std::unordered_map<DimSpan, std::list<Entry>::iterator, Hash, Equal> index_;
  CacheInfo info_;
};

}  // namespace lamina::runtime
