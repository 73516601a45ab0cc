#include "kernels/dense/weight_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <mutex>

#include "base/checked.h"
#include "base/lock.h"
#include "base/memory.h"

namespace lamina::kernels {
namespace {

/// Of address space. Only the huge pages that blocks reach into become resident.
constexpr int64_t kSlabBytes = int64_t{64} << 20;
/// Rounding smaller blocks to whole pages would waste too much.
constexpr int64_t kLeastPages = 32;

/// Hands out the pages of one slab after another, each page once. A slab lives as long as any of its blocks.
class Slabs {
 public:
  std::shared_ptr<std::byte> take(int64_t bytes) {
    const Lock lock(mutex_);
    std::shared_ptr<std::byte> slab = current_.lock();
    if (!slab || used_ + bytes > kSlabBytes) {
      current_ = slab = allocate_pages(kSlabBytes);
      used_ = 0;
    }
    std::byte* const block = slab.get() + used_;
    used_ += bytes;
    // Another model may keep the slab, so a block returns its own pages.
    return {block,
            [slab, bytes](std::byte* pages) { madvise(pages, static_cast<size_t>(bytes), MADV_DONTNEED); }};
  }

 private:
  std::mutex mutex_;
  std::weak_ptr<std::byte> current_;
  int64_t used_ = 0;
};

}  // namespace

std::shared_ptr<std::byte> allocate_weights(int64_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  static Slabs slabs;
  if (bytes < kLeastPages * page) return allocate(bytes);
  return bytes > kSlabBytes / 2 ? allocate_pages(bytes) : slabs.take(round_up(bytes, page));
}

}  // namespace lamina::kernels
