#include "runtime/launch_cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace lamina::runtime {

size_t LaunchCache::Hash::operator()(DimSpan words) const {
  return XXH3_64bits(words.data(), words.size_bytes());
}

const Cached* LaunchCache::find_and_retain(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key.words());
  if (found == index_.end()) {
    ++info_.misses;
    return nullptr;
  }
  ++info_.hits;
  entries_.splice(entries_.begin(), entries_, found->second);
  return Ref<Cached>(found->second->value).detach();
}

void LaunchCache::insert(const Key& key, Ref<Cached> value, size_t bytes) {
  if (capacity_ == 0) return;
  const DimSpan words = key.words();
  const auto total = static_cast<int64_t>(bytes + words.size_bytes() + sizeof(Entry));
  const std::lock_guard lock(mutex_);
  if (total > byte_limit_ || index_.contains(words)) return;
  entries_.push_front({{words.begin(), words.end()}, std::move(value), total});
  index_.emplace(entries_.front().key, entries_.begin());
  info_.bytes += total;
  while (std::ssize(entries_) > capacity_ || info_.bytes > byte_limit_) {
    info_.bytes -= entries_.back().bytes;
    index_.erase(entries_.back().key);
    entries_.pop_back();
  }
  info_.entries = std::ssize(entries_);
}

void LaunchCache::clear() {
  const std::lock_guard lock(mutex_);
  index_.clear();
  entries_.clear();
  info_.entries = info_.bytes = 0;
}

CacheInfo LaunchCache::info() const {
  const std::lock_guard lock(mutex_);
  return info_;
}

}  // namespace lamina::runtime
