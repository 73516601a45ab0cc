#include "runtime/arenas.h"

#include <algorithm>

#include "base/lock.h"
#include "base/memory.h"
#include "base/out_of_memory.h"

namespace lamina::runtime {
namespace {

/// Room to grow into, so that a larger call touches only the pages that it adds. It costs nothing until then,
/// but for the rest of a huge page, which is too much for a small arena.
std::int64_t spare_for(std::int64_t bytes) { return bytes < (1 << 20) ? bytes : std::int64_t{64} << 20; }

}  // namespace

Arenas::Lease::Lease(Arenas& arenas, std::int64_t bytes, std::int64_t most) : arenas_(arenas) {
  if (bytes == 0 && most == INT64_MAX) return;
  {
    const Lock lock(arenas.mutex_);
    if (!arenas.idle_.empty()) {
      block_ = std::move(arenas.idle_.back());
      arenas.idle_.pop_back();
    }
  }
  if (block_.bytes < bytes || block_.bytes > most) {
    const bool is_exact = most != INT64_MAX && !block_.memory;
    const std::int64_t spare = is_exact ? 0 : std::clamp<std::int64_t>(most - bytes, 0, spare_for(bytes));
    block_ = {};  // The old block goes first, so that the two are never held together.
    try {
      if (bytes > 0) block_ = {allocate_pages(bytes + spare), bytes + spare};
    } catch (const OutOfMemory&) {
      block_ = {allocate_pages(bytes), bytes};  // Untouched room still counts against RLIMIT_AS.
    }
  }
  block_.used_bytes = std::max(block_.used_bytes, bytes);
}

Arenas::Lease::~Lease() try {
  if (!block_.memory) return;
  const Lock lock(arenas_.mutex_);
  arenas_.idle_.push_back(std::move(block_));
} catch (const std::bad_alloc&) {
  return;  // The block is freed instead.
}

std::int64_t Arenas::idle_bytes() const {
  const Lock lock(mutex_);
  std::int64_t bytes = 0;
  for (const Block& block : idle_) bytes += block.used_bytes;
  return bytes;
}

void Arenas::trim() {
  const Lock lock(mutex_);
  idle_.clear();
}

}  // namespace lamina::runtime
