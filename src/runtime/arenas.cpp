#include "runtime/arenas.h"

#include "base/memory.h"

namespace lamina::runtime {

Arenas::Lease::Lease(Arenas& arenas, std::int64_t bytes) : arenas_(arenas) {
  if (bytes == 0) return;
  {
    const std::lock_guard lock(arenas.mutex_);
    if (!arenas.idle_.empty()) {
      block_ = std::move(arenas.idle_.back());
      arenas.idle_.pop_back();
    }
  }
  if (block_.bytes >= bytes) return;
  block_ = {};  // The old block goes first, so that the two are never held together.
  block_ = {allocate_pages(bytes), bytes};
}

Arenas::Lease::~Lease() {
  if (!block_.memory) return;
  const std::lock_guard lock(arenas_.mutex_);
  arenas_.idle_.push_back(std::move(block_));
}

}  // namespace lamina::runtime
