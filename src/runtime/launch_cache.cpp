#include "runtime/launch_cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/lock.h"

namespace lamina::runtime {

size_t LaunchCache::Hash::operator()(DimSpan words) const {
  return XXH3_64bits(words.data(), words.size_bytes());
}

const Cached* LaunchCache::find_and_retain(const Key& key) {
  const Lock lock(mutex_);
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
  const Lock lock(mutex_);
  if (total > byte_limit_ || index_.contains(words)) return;
  // If an allocation fails, the list and the index must still agree.
  std::list<Entry> added;
  added.push_front({{words.begin(), words.end()}, std::move(value), total});
  index_.emplace(added.front().key, added.begin());
  entries_.splice(entries_.begin(), added);
  info_.bytes += total;
  while (std::ssize(entries_) > capacity_ || info_.bytes > byte_limit_) {
    info_.bytes -= entries_.back().bytes;
    index_.erase(entries_.back().key);
    entries_.pop_back();
  }
  info_.entries = std::ssize(entries_);
}

void LaunchCache::clear() {
  const Lock lock(mutex_);
  index_.clear();
  entries_.clear();
  info_.entries = info_.bytes = 0;
}

CacheInfo LaunchCache::info() const {
  const Lock lock(mutex_);
  return info_;
}

}  // namespace lamina::runtime
