#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <list>
#include <mutex>
#include <unordered_map>

#include "lamina/lamina.hpp"
#include "runtime/key.h"

namespace lamina::runtime {

/// What a cache holds. It counts its own references, so that a plain pointer can be a C program's handle.
struct Cached : boost::intrusive_ref_counter<Cached> {
  virtual ~Cached() = default;
};

template <class T>
using Ref = boost::intrusive_ptr<const T>;

/// The most recently used plans, up to a number of them and of bytes. Safe for concurrent use. Entries never
/// change, so any number of calls share one, and eviction never waits for them.
class LaunchCache {
 public:
  explicit LaunchCache(int64_t capacity, int64_t byte_limit = INT64_MAX)
      : capacity_(capacity), byte_limit_(byte_limit) {}

  /// Null on a miss. A hit compares the whole key, and allocates nothing. A key's tags must imply `T`.
  template <class T>
  Ref<T> find(const Key& key) {
    return {static_cast<const T*>(find_and_retain(key)), false};
  }
  void insert(const Key& key, Ref<Cached> value, size_t bytes);
  void clear();
  CacheInfo info() const;

 private:
  struct Entry {
    std::vector<int64_t> key;
    Ref<Cached> value;
    int64_t bytes;
  };
  struct Hash {
    size_t operator()(DimSpan words) const;
  };
  struct Equal {
    bool operator()(DimSpan a, DimSpan b) const { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
  };

  const Cached* find_and_retain(const Key& key);

  const int64_t capacity_;
  const int64_t byte_limit_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  ///< The most recently used first.
  std::unordered_map<DimSpan, std::list<Entry>::iterator, Hash, Equal> index_;
  CacheInfo info_;
};

}  // namespace lamina::runtime
