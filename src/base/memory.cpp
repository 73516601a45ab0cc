#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/checked.h"
#include "base/error.h"
#include "base/out_of_memory.h"

namespace lamina {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail<OutOfMemory>("out of memory: could not allocate {}", bytes_text(bytes));
}

int64_t gap_to_huge_page(const std::byte* address) {
  return floor_mod(-static_cast<int64_t>(reinterpret_cast<std::uintptr_t>(address)), kHugePage);
}

/// Covers only whole huge pages inside the block, so that resident memory never exceeds its size.
void prefer_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  const int64_t gap = gap_to_huge_page(data);
  const int64_t length = (bytes - gap) / kHugePage * kHugePage;
  if (length > 0) madvise(data + gap, static_cast<size_t>(length), MADV_HUGEPAGE);
#endif
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  const int64_t size = round_up(std::max<int64_t>(bytes, 1), kAlignment);
  auto* data = static_cast<std::byte*>(std::aligned_alloc(kAlignment, static_cast<size_t>(size)));
  if (data == nullptr) out_of_memory(bytes);
  prefer_huge_pages(data, size);
  return {data, [](std::byte* block) { std::free(block); }};
}

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
#ifdef LAMINA_FUZZ
  // AddressSanitizer guards the ends of heap blocks, but not those of mappings.
  if (bytes < kHugePage) return allocate(bytes);
#endif
  // The slack lets the block start on a huge page. It is never touched, so it is never resident.
  const int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  const auto length = static_cast<size_t>(checked_add(std::max<int64_t>(bytes, 1), slack));
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  auto* data = static_cast<std::byte*>(mapping);
  if (slack != 0) data += gap_to_huge_page(data);
  prefer_huge_pages(data, bytes);
  return {data, [mapping, length](std::byte*) { munmap(mapping, length); }};
}

}  // namespace lamina
