#include "runtime/arenas.h"

#include "base/memory.h"

namespace lamina::runtime {

Arenas::Lease::Lease(Arenas& arenas, std::int64_t bytes, std::int64_t most) : arenas_(arenas) {
  if (bytes == 0 && most == INT64_MAX) return;
  {
    const std::lock_guard lock(arenas.mutex_);
    if (!arenas.idle_.empty()) {
      block_ = std::move(arenas.idle_.back());
      arenas.idle_.pop_back();
    }
  }
  if (block_.bytes >= bytes && block_.bytes <= most) return;
  block_ = {};  // The old block goes first, so that the two are never held together.
  if (bytes > 0) block_ = {allocate_pages(bytes), bytes};
}

Arenas::Lease::~Lease() {
  if (!block_.memory) return;
  const std::lock_guard lock(arenas_.mutex_);
  arenas_.idle_.push_back(std::move(block_));
}

std::int64_t Arenas::idle_bytes() const {
  const std::lock_guard lock(mutex_);
  std::int64_t bytes = 0;
  for (const Block& block : idle_) bytes += block.bytes;
  return bytes;
}

void Arenas::trim() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
}

}  // namespace lamina::runtime
